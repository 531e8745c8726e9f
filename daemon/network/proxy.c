#include "daemon/network/proxy.h"

#include "daemon/sandbox/inspect.h"
#include "proto/kernel/id_claim.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static int take_report(struct proxy *proxy, struct error *error)
{
    static union report report;
    ssize_t size = channel_receive(proxy->channel, &report, sizeof report, NULL, MSG_DONTWAIT);

    if (size == 0)
        return error_control(error, CONTROL_NETWORK, "the proxy died before it was ready");
    if (size < 0 || !report_is_valid(&report, (size_t)size) ||
        (report.type != MESSAGE_FAILED && report.type != MESSAGE_READY))
        return error_control(error, CONTROL_NETWORK, "the proxy sent a malformed report");
    if (report.type == MESSAGE_FAILED) {
        report.failure.kind = FAILURE_ENFORCEMENT;
        report.failure.control = CONTROL_NETWORK;
        error_from_failure(error, &report.failure);
        return -1;
    }
    proxy->measured = report.ready;
    proxy->state = PROXY_READY;
    return 0;
}

/* The owner may discard the box, and the proxy with it, from within its listener. */
static void on_report(EVENT_ARGUMENTS(context))
{
    static union report held;
    struct proxy *proxy = context;
    struct box *box = proxy->box;
    struct error error;

    int status = take_report(proxy, &error);
    event_drop(&proxy->waiting);
    fd_drop(&proxy->channel);
    held.ready = proxy->held;
    if (status < 0)
        box->listener->error(box->owner, &error);
    else
        box->listener->report(box->owner, &held, ready_size(&held.ready));
}

static int send_plan(const struct proxy *proxy, const struct scope *scope)
{
    static struct proxy_plan plan = { .type = MESSAGE_PLAN, .version = PLAN_VERSION };

    plan.id = proxy->id;
    plan.idle_ms = proxy->box->daemon->config->settings.proxy_idle_ms;
    plan.rule_count = 0;
    for (size_t i = 0; i < scope->host_count; i++)
        plan.rule_count += !rule_parse(scope->hosts[i], &plan.rules[plan.rule_count]);
    return channel_send(proxy->channel, &plan, proxy_plan_size(&plan), NULL);
}

/* The daemon holds the claim: it is a Unix socket, and the proxy is to have none. */
static int claim_id(struct proxy *proxy)
{
    const struct box *box = proxy->box;

    if (box->uid_count == 0)
        return 0;
    proxy->id_claim = id_claim(box->uid_first, box->uid_count, (uint64_t)box->launcher + 1, &proxy->id);
    return proxy->id_claim;
}

static int make_stats(struct proxy *proxy)
{
    proxy->stats = memfd_create("proxy-stats", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (proxy->stats < 0 || ftruncate(proxy->stats, sizeof(struct proxy_stats)) < 0)
        return -1;
    return fcntl(proxy->stats, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
}

static int spawn(struct proxy *proxy, const struct scope *scope)
{
    int pair[2];

    if (claim_id(proxy) < 0 || make_stats(proxy) < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    proxy->channel = pair[0];
    auto_fd int channel = pair[1];
    auto_fd int listener = fd_release(&proxy->box->proxy_socket);
    auto_fd int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    const struct host *host = &proxy->box->daemon->host;
    const int fds[FD_HANDED_COUNT] = {
        nowhere,
        nowhere,
        nowhere,
        [FD_CHANNEL] = channel,
        [FD_PROXY_LISTENER] = listener,
        [FD_DAEMON] = host->own_pidfd,
        [FD_PROXY_STATS] = proxy->stats,
        [FD_PROGRAM] = host->proxy_file,
    };

    if (nowhere < 0 || fcntl(proxy->channel, F_SETFL, O_NONBLOCK) < 0 || send_plan(proxy, scope) < 0)
        return -1;
    pid_t pid = spawner_run(&host->spawner, PROXY_PROGRAM, fds);
    if (pid < 0)
        return -1;
    /* It is reaped only from the event loop, so the number is still its own. */
    proxy->process = (struct witness){ (int)syscall(SYS_pidfd_open, pid, 0), -1, pid };
    if (proxy->process.pidfd < 0)
        kill(pid, SIGKILL);
    return proxy->process.pidfd;
}

int proxy_start(struct box *box, const struct scope *scope, const struct ready *ready, struct error *error)
{
    if (box->proxy_socket < 0)
        return error_control(error, CONTROL_NETWORK, "the sandbox gave no socket for its proxy");
    if (box->daemon->host.proxy_errnum != 0)
        return error_control(error, CONTROL_NETWORK,
                             "cannot copy " PROXY_PROGRAM " into memory: %s; let the daemon read it, keep the sysctl "
                             "vm.memfd_noexec below 2, and restart",
                             strerror(box->daemon->host.proxy_errnum));
    if (box->daemon->host.proxy_file < 0)
        return error_control(error, CONTROL_NETWORK,
                             "cannot find " PROXY_PROGRAM " beside sallyportd or in " SALLYPORT_LIBEXEC);

    struct proxy *proxy = box->proxy = must(malloc(sizeof *proxy));
    *proxy = (struct proxy){
        .box = box, .process = { -1, -1, 0 }, .id_claim = -1, .channel = -1, .stats = -1, .held = *ready
    };
    if (spawn(proxy, scope) >= 0) {
        proxy->waiting = must(event_new(box->daemon->base, proxy->channel, EV_READ, on_report, proxy));
        event_add(proxy->waiting, NULL);
        return 0;
    }
    if (errno == EMFILE || errno == ENFILE || errno == EAGAIN || errno == ENOMEM)
        return error_set(error, REASON_BUSY, "the daemon cannot start a proxy now (%s); try again shortly",
                         strerror(errno));
    return error_control(error, CONTROL_NETWORK, "cannot start " PROXY_PROGRAM ": %s",
                         errno == EADDRINUSE ? "uid_range has no id left for it" : strerror(errno));
}

int proxy_inspect(const struct box *box, struct error *error)
{
    if (!box->proxy || box->proxy->state != PROXY_READY || box->proxy->measured.count == 0)
        return error_control(error, CONTROL_NETWORK, "the proxy has given no measurement of itself");
    return inspect_proxy(box, &box->proxy->process, box->proxy->id, error);
}

bool proxy_outlasts_kill(struct box *box, event_callback_fn dead, void *context)
{
    struct proxy *proxy = box->proxy;

    if (!proxy)
        return false;
    bool lives = witness_is_alive(&proxy->process);
    if (proxy->state == PROXY_READY) {
        proxy->state = lives ? PROXY_KILLED : PROXY_LOST;
        syscall(SYS_pidfd_send_signal, proxy->process.pidfd, SIGKILL, NULL, 0);
        proxy->waiting = must(event_new(box->daemon->base, proxy->process.pidfd, EV_READ, dead, context));
        event_add(proxy->waiting, NULL);
    }
    return lives;
}

void proxy_drop(struct proxy **owned)
{
    struct proxy *proxy = *owned;

    *owned = NULL;
    if (!proxy)
        return;
    event_drop(&proxy->waiting);
    if (proxy->process.pidfd >= 0)
        syscall(SYS_pidfd_send_signal, proxy->process.pidfd, SIGKILL, NULL, 0);
    fd_drop(&proxy->process.pidfd);
    fd_drop(&proxy->channel);
    fd_drop(&proxy->stats);
    fd_drop(&proxy->id_claim);
    free(proxy);
}
