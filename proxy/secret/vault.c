#include "proxy/secret/vault.h"

#include "proto/base/events.h"
#include "proxy/confine/confine.h"

#include <sys/socket.h>

static struct held_secret {
    struct secret_order order;
    struct secret_hosts first_hosts;
    struct bytes values[2]; /* the latest that it has had, and the one before */
} secrets[SCOPE_MAX_SECRETS];
static size_t secret_count;
static struct destination hosts[SCOPE_MAX_SECRETS * SECRET_MAX_HOSTS];
static size_t host_count;

static bool read_value(int file, struct held_secret *secret)
{
    struct bytes value = { .size = secret->order.size };

    if (value.size == 0 || value.size > SECRET_MAX_BYTES)
        return value.size == 0;
    value.data = must(malloc(value.size));
    bool is_whole = read(file, value.data, value.size) == (ssize_t)value.size;
    bool is_new = value.size != secret->values[0].size || memcmp(value.data, secret->values[0].data, value.size) != 0;
    free(is_new ? secret->values[1].data : value.data);
    if (is_new) {
        secret->values[1] = secret->values[0];
        secret->values[0] = value;
    }
    return is_whole;
}

/* A reload has taken effect once the monitor has sent it, so this comes before each use too. */
static void catch_up(void)
{
    struct passed_fds passed;
    uint32_t type;
    ssize_t size;

    while ((size = channel_receive(FD_CHANNEL, &type, sizeof type, &passed, MSG_DONTWAIT)) > 0) {
        auto_fd int file = passed.count == 1 && type == MESSAGE_SECRETS ? passed.fds[0] : -1;
        for (secret_count = 0; secret_count < COUNT(secrets); secret_count++) {
            struct held_secret *secret = &secrets[secret_count];
            ssize_t got = read(file, &secret->order, sizeof secret->order);
            if (got == 0)
                break;
            require(got == sizeof secret->order && read_value(file, secret), "reading its secrets");
        }
    }
    require(size < 0 && errno == EAGAIN, "hearing of its secrets");
}

static void on_news(UNUSED evutil_socket_t fd, UNUSED short kinds, UNUSED void *context)
{
    catch_up();
}

void vault_start(const struct proxy *proxy)
{
    catch_up();
    for (struct held_secret *secret = secrets; secret < secrets + secret_count; secret++) {
        secret->first_hosts = secret->order.hosts;
        for (uint32_t i = 0; i < secret->first_hosts.count; i++)
            hosts[host_count++] = secret->first_hosts.rules[i];
    }
    event_add(must(event_new(proxy->base, FD_CHANNEL, EV_READ | EV_PERSIST, on_news, NULL)), NULL);
    measured_number("secrets", secret_count);
}

const struct destination *vault_hosts(size_t *count)
{
    *count = host_count;
    return hosts;
}

static bool any_covers(const struct destination *rules, size_t count, const struct destination *host)
{
    for (size_t i = 0; host && i < count; i++)
        if (rule_covers(&rules[i], host))
            return true;
    return false;
}

bool vault_covers(const struct destination *host)
{
    return any_covers(hosts, host_count, host);
}

static struct span span_of(struct bytes bytes)
{
    return (struct span){ (const char *)bytes.data, bytes.size };
}

const struct bindings *vault_bindings(const struct destination *host)
{
    static struct bindings bindings;

    if (host)
        catch_up();
    for (bindings.count = 0; bindings.count < secret_count; bindings.count++) {
        const struct held_secret *secret = &secrets[bindings.count];
        struct binding *binding = &bindings.of[bindings.count];
        *binding = (struct binding){ .stand_in = secret->order.use.stand_in };
        if (!any_covers(secret->first_hosts.rules, secret->first_hosts.count, host))
            continue;
        for (size_t i = 0; i < COUNT(binding->echoes); i++)
            binding->echoes[i] = span_of(secret->values[i]);
        if (secret->order.size > 0 && any_covers(secret->order.hosts.rules, secret->order.hosts.count, host))
            binding->value = binding->echoes[0];
    }
    return &bindings;
}
