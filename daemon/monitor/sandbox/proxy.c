#include "daemon/monitor/sandbox/proxy.h"

#include "daemon/monitor/sandbox/failure.h"
#include "proto/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static int send_plan(const struct proxy *proxy, const struct settings *settings, const struct hosts_request *hosts)
{
    static struct proxy_plan plan;

    plan.type = MESSAGE_PLAN;
    plan.version = PLAN_VERSION;
    plan.id = proxy->id;
    plan.idle_ms = settings->proxy_idle_ms;
    plan.upstream = settings->upstream_proxy;
    snprintf(plan.roots, sizeof plan.roots, "%s", getenv("SSL_CERT_FILE") ?: "");
    for (plan.rule_count = 0; hosts && plan.rule_count < hosts->count; plan.rule_count++)
        plan.rules[plan.rule_count] = hosts->rules[plan.rule_count];
    return channel_send_now(proxy->channel, &plan, proxy_plan_size(&plan), NULL);
}

/* The values go from the monitor's guarded memory straight into the file. */
static int send_secrets(const struct proxy *proxy, const struct config *config, const char *key_id,
                        const struct hosts_request *hosts)
{
    const struct client_key *key = config_find_key(config, key_id);
    const uint32_t type = MESSAGE_SECRETS;
    auto_fd int file = memfd_create("secrets", MFD_CLOEXEC);

    for (uint32_t i = 0; hosts && i < hosts->secret_count; i++) {
        const struct secret *secret = secrets_find(&config->secrets, hosts->secrets[i].name);
        const struct secret_hosts *bound = key ? grant_find_secret(&key->grant, secret->name) : NULL;
        struct secret_order order = { .use = hosts->secrets[i], .size = bound ? secret->size : 0 };
        if (bound)
            order.hosts = *bound;
        if (write_all(file, &order, sizeof order) < 0 || write_all(file, secret->value, order.size) < 0)
            return -1;
    }
    if (lseek(file, 0, SEEK_SET) < 0)
        return -1;
    return channel_send_now(proxy->channel, &type, sizeof type, &(struct passed_fds){ 1, { file } });
}

void proxy_renew_secrets(const struct proxy *proxy, const struct config *config, const char *key_id,
                         const struct hosts_request *hosts)
{
    if (proxy->has_secrets && send_secrets(proxy, config, key_id, hosts) < 0)
        process_kill(&proxy->process);
}

static int check_secrets(const struct config *config, const struct hosts_request *hosts, struct error *error)
{
    for (uint32_t i = 0; hosts && i < hosts->secret_count; i++) {
        const char *name = hosts->secrets[i].name, *problem = secrets_find(&config->secrets, name)->problem;
        if (problem)
            return error_set(error, REASON_SCOPE_DENIED, "scope.secrets: the daemon's file secrets/%s %s", name,
                             problem);
    }
    return 0;
}

static int make_stats(int *stats)
{
    *stats = memfd_create("proxy-stats", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*stats < 0 || ftruncate(*stats, sizeof(struct proxy_stats)) < 0)
        return -1;
    return fcntl(*stats, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
}

static int spawn(struct proxy *proxy, const struct host *host, const struct config *config, const char *key_id,
                 const struct hosts_request *hosts, int stats)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    proxy->channel = pair[0];
    auto_fd int channel = pair[1];
    auto_fd int listener = fd_release(&proxy->listener);
    auto_fd int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    const int fds[FD_HANDED_COUNT] = {
        nowhere,
        nowhere,
        nowhere,
        [FD_CHANNEL] = channel,
        [FD_PROXY_SOCKETS] = listener,
        [FD_DAEMON] = host->own_pidfd,
        [FD_PROXY_STATS] = stats,
        [FD_PROGRAM] = (proxy->has_secrets ? host->secret_proxy : host->proxy).file,
    };

    if (nowhere < 0 || send_plan(proxy, &config->settings, hosts) < 0 ||
        (proxy->has_secrets && send_secrets(proxy, config, key_id, hosts) < 0))
        return -1;
    pid_t pid = spawner_run(&host->spawner, PROXY_PROGRAM, fds);
    if (pid < 0)
        return -1;
    /* It is reaped only from the event loop, so the number is still its own. */
    proxy->process = (struct process_handle){ (int)syscall(SYS_pidfd_open, pid, 0), -1, pid };
    if (proxy->process.pidfd < 0)
        kill(pid, SIGKILL);
    return proxy->process.pidfd;
}

int proxy_start(struct proxy *proxy, const struct host *host, const struct config *config, const char *key_id,
                const struct hosts_request *hosts, int *stats, struct error *error)
{
    const struct sealed_program *program = proxy->has_secrets ? &host->secret_proxy : &host->proxy;
    const char *name = proxy->has_secrets ? SECRET_PROXY_PROGRAM : PROXY_PROGRAM;

    if (proxy->listener < 0)
        return error_control(error, CONTROL_NETWORK, "the sandbox gave no socket for its proxy");
    if (program->errnum != 0)
        return error_control(error, CONTROL_NETWORK,
                             "cannot copy %s into memory: %s; let the daemon read it, keep the sysctl "
                             "vm.memfd_noexec below 2, and restart",
                             name, strerror(program->errnum));
    if (program->file < 0)
        return error_control(error, CONTROL_NETWORK, "cannot find %s beside sallyportd or in " SALLYPORT_LIBEXEC, name);
    if (check_secrets(config, hosts, error) < 0)
        return -1;
    if (make_stats(stats) == 0 && spawn(proxy, host, config, key_id, hosts, *stats) >= 0)
        return 0;
    error_control(error, CONTROL_NETWORK, "cannot start %s: %s", name, strerror(errno));
    return error_unless_busy(error, "start a proxy");
}

int proxy_check(struct proxy *proxy, const struct host *host, struct ready *measured, struct error *error)
{
    static union report report;
    ssize_t size = channel_receive(proxy->channel, &report, sizeof report, NULL, MSG_DONTWAIT);

    if (!proxy->has_secrets)
        fd_drop(&proxy->channel);
    if (size == 0)
        return error_control(error, CONTROL_NETWORK, "the proxy died before it was ready");
    if (size < 0 || !report_is_valid(&report, (size_t)size) ||
        (report.type != MESSAGE_FAILED && report.type != MESSAGE_READY))
        return error_control(error, CONTROL_NETWORK, "the proxy sent a malformed report");
    if (report.type == MESSAGE_FAILED) {
        report.failure.kind = FAILURE_ENFORCEMENT;
        report.failure.control = CONTROL_NETWORK;
        return error_from_failure(error, &report.failure);
    }
    if (report.ready.count == 0)
        return error_control(error, CONTROL_NETWORK, "the proxy has given no measurement of itself");
    memcpy(measured, &report.ready, (size_t)size);

    int status = inspect_child(host, "proxy", proxy->process.pid, proxy->id, error);
    /* Only while it lives was that status its own. */
    if (!process_is_alive(&proxy->process))
        return error_control(error, CONTROL_NETWORK, "the proxy died before the task was released");
    if (status < 0 && error->reason != REASON_BUSY)
        error_unavailable(error, control_names[CONTROL_NETWORK], "%s", error->message);
    return status;
}

void proxy_close(struct proxy *proxy, struct host *host)
{
    process_close(&proxy->process);
    fd_drop(&proxy->listener);
    fd_drop(&proxy->channel);
    ids_release(&host->ids, &proxy->id);
}
