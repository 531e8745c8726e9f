#include "daemon/lifecycle.h"

#include "daemon/log.h"
#include "daemon/reload.h"
#include "daemon/rpc/connection.h"
#include "daemon/run/run.h"
#include "daemon/sandbox/pool.h"
#include "daemon/service.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define DRAIN_POLL_MS 5
#define SWEEP_MS 100
/* After the drain: for killed runs to report, and for clients to read their answers. */
#define FAREWELL_MS 3000

struct lifecycle {
    struct daemon *daemon;
    int signals;
    struct event *signaled, *sweep, *drain, *watchdog;
    uint64_t drain_ends_us;
};

/* Queued runs always go; released ones only once the drain is over. */
static void stop_runs(struct daemon *daemon, bool released_too)
{
    for (struct run *run = TAILQ_FIRST(&daemon->runs), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        if (released_too || !run_is_released(run))
            run_stop(run, KILLER_SHUTDOWN);
    }
}

static void on_sweep(EVENT_ARGUMENTS(context))
{
    struct lifecycle *lifecycle = context;

    for (pid_t child; (child = waitpid(-1, NULL, WNOHANG)) > 0;)
        boxes_note_reaped(lifecycle->daemon, child);
}

static void on_drain(EVENT_ARGUMENTS(context))
{
    struct lifecycle *lifecycle = context;
    struct daemon *daemon = lifecycle->daemon;
    uint64_t now_us = monotonic_us();

    on_sweep(-1, 0, lifecycle);
    stop_runs(daemon, now_us >= lifecycle->drain_ends_us);
    bool sandboxes_gone = TAILQ_EMPTY(&daemon->runs) && LIST_EMPTY(&daemon->boxes);
    if (sandboxes_gone && connections_are_flushed(daemon->connections))
        event_base_loopbreak(daemon->base);
    else if (now_us < lifecycle->drain_ends_us + FAREWELL_MS * 1000ULL)
        timer_start(lifecycle->drain, DRAIN_POLL_MS);
    else
        event_base_loopexit(daemon->base, NULL);
}

/* A second signal cuts the drain short. */
static void drain(struct lifecycle *lifecycle)
{
    struct daemon *daemon = lifecycle->daemon;

    lifecycle->drain_ends_us =
        monotonic_us() + (daemon->draining ? 0 : daemon->config->settings.drain_timeout_ms * 1000);
    if (!daemon->draining)
        log_line("shutting down");
    daemon->draining = true;
    service_stopping();
    pool_flush(daemon->pool);
    on_drain(-1, 0, lifecycle);
}

/* Signals merge, so the one named may not be the only one. Finding the others means a look at every child. */
static void reap(struct lifecycle *lifecycle, pid_t named)
{
    if (named > 0 && waitpid(named, NULL, WNOHANG) > 0)
        boxes_note_reaped(lifecycle->daemon, named);
    if (!evtimer_pending(lifecycle->sweep, NULL))
        timer_start(lifecycle->sweep, SWEEP_MS);
}

static void on_signal(EVENT_ARGUMENTS(context))
{
    struct lifecycle *lifecycle = context;
    struct signalfd_siginfo signal;

    if (read(lifecycle->signals, &signal, sizeof signal) != sizeof signal)
        return;
    switch (signal.ssi_signo) {
    case SIGCHLD:
        reap(lifecycle, (pid_t)signal.ssi_pid);
        break;
    case SIGHUP:
        reload(lifecycle->daemon);
        break;
    default:
        drain(lifecycle);
    }
}

struct lifecycle *lifecycle_new(struct daemon *daemon, struct error *error)
{
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_SETMASK, &handled, NULL);

    /* The supervisor of a killed launcher is ours to reap, since a container's pid 1 may never do so. */
    int signals =
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 ? -1 : signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0) {
        error_invalid(error, "cannot watch for signals: %s", strerror(errno));
        return NULL;
    }
    struct lifecycle *lifecycle = must(calloc(1, sizeof *lifecycle));
    lifecycle->daemon = daemon;
    lifecycle->signals = signals;
    lifecycle->signaled = must(event_new(daemon->base, signals, EV_READ | EV_PERSIST, on_signal, lifecycle));
    lifecycle->sweep = must(evtimer_new(daemon->base, on_sweep, lifecycle));
    lifecycle->drain = must(evtimer_new(daemon->base, on_drain, lifecycle));
    lifecycle->watchdog = service_watchdog(daemon->base);
    event_add(lifecycle->signaled, NULL);
    return lifecycle;
}

void lifecycle_free(struct lifecycle *lifecycle)
{
    if (!lifecycle)
        return;
    event_free(lifecycle->signaled);
    event_free(lifecycle->sweep);
    event_free(lifecycle->drain);
    event_drop(&lifecycle->watchdog);
    close(lifecycle->signals);
    free(lifecycle);
}
