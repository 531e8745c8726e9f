#include "daemon/monitor/monitor.h"

#include "daemon/common/log.h"
#include "daemon/monitor/reload.h"
#include "daemon/monitor/sandbox/build.h"
#include "daemon/monitor/sandbox/requests.h"
#include "daemon/monitor/service.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define SWEEP_MS 100
#define STOP_PATIENCE_MS 30000 /* after the drain: for the last answers, and for sealing the log */
#define LEAVE_POLL_MS 2
#define LEAVE_MS 3000 /* for the last sandboxes to die */

struct monitor {
    struct monitor_setup setup;
    struct sandboxes sandboxes;
    enum phase phase;
    struct reloader reloader;
    int core_status; /* as from waitpid, once `setup.core` is 0 */
    uint64_t leave_by_us;
    struct event *requests, *signals, *sweep, *stop_overdue, *leave;
};

static sigset_t handled_signals(void)
{
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    return handled;
}

void monitor_block_signals(void)
{
    const sigset_t handled = handled_signals();

    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_SETMASK, &handled, NULL);
}

static void notify(const struct monitor *monitor, uint32_t type)
{
    channel_send_now(monitor->setup.channel, &type, sizeof type, NULL);
}

/* With the core goes every sandbox. */
static void leave(struct monitor *monitor)
{
    if (monitor->leave_by_us != 0)
        return;
    event_del(monitor->requests);
    event_del(monitor->signals);
    removals_hurry(&monitor->sandboxes.removals);
    sandboxes_destroy(&monitor->sandboxes);
    system_trees_kill_builder(&monitor->sandboxes.trees);
    monitor->leave_by_us = monotonic_us() + LEAVE_MS * 1000ULL;
    timer_start(monitor->leave, 0);
}

static void reap(struct monitor *monitor, pid_t which)
{
    int status;

    for (pid_t child; (child = waitpid(which, &status, WNOHANG)) > 0;) {
        if (child == monitor->setup.core) {
            monitor->setup.core = 0;
            monitor->core_status = status;
            leave(monitor);
        }
        if (child == monitor->sandboxes.trees.builder)
            monitor->sandboxes.trees.builder = 0;
        sandboxes_note_reaped(&monitor->sandboxes, child);
    }
}

static void on_sweep(EVENT_ARGUMENTS(context))
{
    reap(context, -1);
}

static void on_leave(EVENT_ARGUMENTS(context))
{
    struct monitor *monitor = context;

    reap(monitor, -1);
    if ((monitor->setup.core == 0 && monitor->sandboxes.trees.builder == 0 && LIST_EMPTY(&monitor->sandboxes.all)) ||
        monotonic_us() >= monitor->leave_by_us)
        event_base_loopbreak(monitor->sandboxes.base);
    else
        timer_start(monitor->leave, LEAVE_POLL_MS);
}

static void end_core(struct monitor *monitor, const char *why)
{
    log_line("ending the core, and every sandbox: %s", why);
    if (monitor->setup.core > 0)
        kill(monitor->setup.core, SIGKILL);
    leave(monitor);
}

static void on_core_misbehaved(EVENT_ARGUMENTS(context))
{
    end_core(context, "it sent a request that is malformed or out of turn");
}

static void on_stop_overdue(EVENT_ARGUMENTS(context))
{
    end_core(context, "it has not stopped in time");
}

static void stop(struct monitor *monitor)
{
    monitor->sandboxes.stopping = true;
    notify(monitor, NOTICE_STOP);
    service_stopping();
    if (!evtimer_pending(monitor->stop_overdue, NULL))
        timer_start(monitor->stop_overdue, monitor->setup.config->settings.drain_timeout_ms + STOP_PATIENCE_MS);
}

static void on_signal(evutil_socket_t signals, UNUSED short kinds, void *context)
{
    struct monitor *monitor = context;
    struct signalfd_siginfo signal;

    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP) {
        if (!monitor->sandboxes.stopping)
            service_reloading();
        reloader_load(&monitor->reloader);
    } else if (signal.ssi_signo != SIGCHLD) {
        stop(monitor);
    } else {
        /* Signals merge, so the one named may not be the only one. Finding the others means a look at every child. */
        reap(monitor, signal.ssi_pid > 0 ? (pid_t)signal.ssi_pid : -1);
        if (!evtimer_pending(monitor->sweep, NULL))
            timer_start(monitor->sweep, SWEEP_MS);
    }
}

static void check_core(struct monitor *monitor)
{
    const struct monitor_setup *setup = &monitor->setup;
    struct error error;

    if (inspect_child(setup->host, "core", setup->core, setup->host->ids.core, &error) < 0) {
        end_core(monitor, error.message);
        return;
    }
    event_add(monitor->signals, NULL);
    notify(monitor, NOTICE_SERVE);
    service_ready();
    log_line("listening on %s", setup->options->socket);
}

static void carry_out(struct monitor *monitor, enum request_type type, struct passed_fds *passed)
{
    if (type == REQUEST_STARTED)
        check_core(monitor);
    if (type == REQUEST_ALIVE)
        service_alive();
    if (type == REQUEST_NEW_SANDBOX && passed->count > 0)
        requests_serve(&monitor->sandboxes, fd_release(&passed->fds[0]));
    if (type == REQUEST_NEW_PAIR && passed->count > 1)
        requests_serve_pair(&monitor->sandboxes, fd_release(&passed->fds[0]), fd_release(&passed->fds[1]));
    if (type == REQUEST_RELOADED) {
        shares_configure(&monitor->sandboxes.shares, &monitor->setup.config->settings);
        reloader_catch_up(&monitor->reloader);
    }
    if (type == REQUEST_RELOADED && monitor->phase == PHASE_SERVING && !monitor->sandboxes.stopping)
        service_ready();
}

static void on_request(EVENT_ARGUMENTS(context))
{
    static union request_message request;
    struct monitor *monitor = context;
    struct passed_fds passed = { 0 };

    ssize_t size = channel_receive(monitor->setup.channel, &request, sizeof request, &passed, MSG_DONTWAIT);
    /* The kernel has closed a channel that we had no descriptor for, and that tells the core. */
    if (size < 0 && (errno == EAGAIN || errno == EMFILE))
        return;
    enum phase next = size > 0 ? phase_after(monitor->phase, &request, (size_t)size) : PHASE_FORBIDDEN;
    if (size == 0) {
        leave(monitor);
    } else if (next == PHASE_FORBIDDEN) {
        on_core_misbehaved(-1, 0, monitor);
    } else {
        monitor->phase = next;
        carry_out(monitor, request.type, &passed);
    }
    passed_fds_close(&passed);
}

static int judge_core(const struct monitor *monitor)
{
    if (monitor->setup.core == 0 && WIFSIGNALED(monitor->core_status))
        log_line("the core was killed by signal %d, so the daemon has ended", WTERMSIG(monitor->core_status));
    return monitor->sandboxes.stopping && monitor->setup.core == 0 && monitor->core_status == 0 ? 0 : -1;
}

int monitor_run(const struct monitor_setup *setup)
{
    static struct monitor monitor;
    const sigset_t handled = handled_signals();
    struct event_base *base = must(event_base_new());

    auto_fd int signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    /* The supervisor of a killed launcher is ours to reap, since a container's pid 1 may never do so. */
    if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0) {
        log_line("cannot watch for signals: %s", strerror(errno));
        return -1;
    }
    monitor = (struct monitor){
        .setup = *setup,
        .sandboxes = { base, setup->host, setup->config, setup->options->no_cgroup,
                       .core_misbehaved = must(evtimer_new(base, on_core_misbehaved, &monitor)) },
        .reloader = { setup->options, setup->config, &setup->host->guard, setup->channel, setup->snapshot,
                      &monitor.phase, sandboxes_renew_secrets, &monitor.sandboxes },
        .phase = PHASE_CORE_STARTING,
        .requests = must(event_new(base, setup->channel, EV_READ | EV_PERSIST, on_request, &monitor)),
        .signals = must(event_new(base, signals, EV_READ | EV_PERSIST, on_signal, &monitor)),
        .sweep = must(evtimer_new(base, on_sweep, &monitor)),
        .stop_overdue = must(evtimer_new(base, on_stop_overdue, &monitor)),
        .leave = must(evtimer_new(base, on_leave, &monitor)),
    };
    monitor.sandboxes.trees = (struct system_trees){
        base, setup->host, setup->config, setup->options->state_dir, build_resume, &monitor.sandboxes,
    };
    system_trees_init(&monitor.sandboxes.trees);
    networks_start(&setup->host->networks, base);
    inspector_init(&monitor.sandboxes.inspector, base, build_note_inspected);
    removals_init(&monitor.sandboxes.removals, base, sandbox_note_removal);
    reloader_init(&monitor.reloader, base);
    shares_start(&monitor.sandboxes.shares, base, &setup->host->cgroups, sandbox_end_for_memory);
    shares_configure(&monitor.sandboxes.shares, &setup->config->settings);
    event_add(monitor.requests, NULL);
    event_base_dispatch(base);
    chore_clear(&monitor.sandboxes.inspector.chore);
    removals_clear(&monitor.sandboxes.removals);
    reloader_clear(&monitor.reloader);
    return judge_core(&monitor);
}
