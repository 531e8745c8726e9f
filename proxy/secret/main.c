/* The proxy of a sandbox that has secrets. */
#include "proxy/confine/confine.h"
#include "proxy/secret/authority.h"
#include "proxy/secret/inspection.h"
#include "proxy/secret/side.h"
#include "proxy/secret/trust.h"
#include "proxy/secret/vault.h"
#include "proxy/start.h"

#include <malloc.h>
#include <sys/prctl.h>

static void open_files(struct proxy *proxy)
{
    trust_open(proxy);
}

static void start(struct proxy *proxy)
{
    size_t count;

    confirm(prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) == 0, "could leave a core dump");
    measured_flag("dumpable", false);
    vault_start(proxy);
    const struct destination *hosts = vault_hosts(&count);
    errno = 0;
    require(OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) && sides_start(), "starting OpenSSL");
    X509 *authority = authority_start(hosts, count);
    require(authority, "making its certificate authority");
    trust_publish(authority);
}

/* Without TLS, only an address says whom the bytes go to. */
static bool wants_request(const struct connection *connection)
{
    return connection->target.kind == HOST_ADDRESS && vault_covers(&connection->target);
}

static bool wants_tunnel(const struct connection *connection, const struct destination *hello)
{
    return hello ? vault_covers(hello) : wants_request(connection);
}

int main(void)
{
    static const struct secret_calls calls = {
        .open = open_files,
        .start = start,
        .wants_request = wants_request,
        .wants_tunnel = wants_tunnel,
        .take = inspection_take,
        .step = inspection_step,
        .watch_head = inspection_watch_head,
        .watch = inspection_watch,
        .forget = inspection_forget,
    };

    /* A download is one buffer after another, and glibc would give their memory back between any two. */
    mallopt(M_MMAP_THRESHOLD, MIB);
    mallopt(M_TRIM_THRESHOLD, 4 * MIB);
    return proxy_main(&calls);
}
