#include "daemon/sandbox/box.h"

#include "daemon/log.h"
#include "daemon/network/proxy.h"
#include "daemon/sandbox/inspect.h"
#include "daemon/sandbox/spawn.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define EXIT_GRACE_MS 2000 /* for a discarded sandbox to leave by itself */
#define REMOVAL_PAUSE_MS 20
#define REMOVAL_ATTEMPTS 500

static void witness_drop(struct witness *witness)
{
    fd_drop(&witness->pidfd);
    fd_drop(&witness->proc);
}

static void box_free(struct box *box)
{
    LIST_REMOVE(box, link);
    event_drop(&box->death);
    event_drop(&box->timer);
    witness_drop(&box->supervisor);
    free(box);
}

/* A launcher that ended in order has removed the cgroup already. */
static void clear_up(struct box *box)
{
    struct cgroup_place place;

    cgroup_home_place(&box->daemon->host.cgroups, box->serial, &place);
    if (cgroup_remove(&place) == 0) {
        box_free(box);
    } else if (++box->removals_tried < REMOVAL_ATTEMPTS) {
        timer_start(box->timer, REMOVAL_PAUSE_MS);
    } else {
        log_line("cannot remove the cgroup run-%" PRIu64 ": %s", box->serial, strerror(errno));
        box_free(box);
    }
}

/* Pid 1's pidfd turns readable only when every other process of its namespace has been reaped. */
static void on_death(EVENT_ARGUMENTS(context))
{
    struct box *box = context;

    if (box->listener)
        box->listener->gone(box->owner);
}

static void await_death(struct box *box)
{
    event_drop(&box->reports);
    box_kill(box);
    box->death = must(
        event_new(box->daemon->base, box->supervisor.pidfd, box->supervisor.pidfd < 0 ? 0 : EV_READ, on_death, box));
    if (box->supervisor.pidfd < 0)
        event_active(box->death, EV_READ, 0);
    else
        event_add(box->death, NULL);
}

static bool has_ended(int pidfd)
{
    return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}

static int take_report(struct box *box, const union report *report, ssize_t size, struct passed_fds *passed,
                       struct error *error)
{
    if (size < 0 && errno == EMFILE)
        return error_set(error, REASON_BUSY, "the daemon is out of descriptors; try again shortly");
    if (size < 0 || !report_is_valid(report, (size_t)size))
        return error_control(error, CONTROL_NAMESPACES, "the launcher sent a malformed report");
    if (report->type != MESSAGE_PARKED)
        return 0;
    if (box->supervisor.pidfd >= 0 || passed->count < 2)
        return error_control(error, CONTROL_NAMESPACES, "the launcher did not name its processes exactly once");
    if (passed->count > 2 && box->proxy_socket < 0)
        box->proxy_socket = fd_release(&passed->fds[2]);
    box->parked = inspect_parked(box, passed, error) == 0;
    /* A sandbox can fail before we have looked at it. It is never released, and its next report says why. */
    return box->parked || has_ended(passed->fds[1]) ? 0 : -1;
}

static void on_report(EVENT_ARGUMENTS(context))
{
    static union report report;
    struct box *box = context;
    struct passed_fds passed;
    struct error error;

    ssize_t size = channel_receive(box->channel, &report, sizeof report, &passed, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;
    int status = size == 0 ? 0 : take_report(box, &report, size, &passed, &error);
    passed_fds_close(&passed);
    if (size == 0 || status < 0)
        await_death(box);
    if (status < 0)
        box->listener->error(box->owner, &error);
    else if (size > 0 && (box->parked || report.type != MESSAGE_PARKED))
        box->listener->report(box->owner, &report, (size_t)size);
}

static void on_timer(EVENT_ARGUMENTS(context))
{
    struct box *box = context;

    if (box->launcher > 0)
        box_destroy(box);
    else
        clear_up(box);
}

struct box *box_launch(struct daemon *daemon, const struct sandbox_spec *spec, struct error *error)
{
    struct box *box = must(calloc(1, sizeof *box));

    box->daemon = daemon;
    box->proxy_socket = -1;
    box->supervisor = box->workload = (struct witness){ -1, -1, 0 };
    if (spawn_launcher(box, spec, error) < 0) {
        free(box);
        return NULL;
    }
    box->reports = must(event_new(daemon->base, box->channel, EV_READ | EV_PERSIST, on_report, box));
    box->timer = must(evtimer_new(daemon->base, on_timer, box));
    event_add(box->reports, NULL);
    LIST_INSERT_HEAD(&daemon->boxes, box, link);
    return box;
}

void box_adopt(struct box *box, const struct box_listener *listener, void *owner)
{
    box->listener = listener;
    box->owner = owner;
    if (!listener)
        event_drop(&box->reports);
}

void box_note_released(struct box *box)
{
    witness_drop(&box->workload);
    fd_drop(&box->supervisor.proc);
}

void box_send(struct box *box, const void *message, size_t size)
{
    /* EPIPE is a sandbox that has said why it left, which a kill could cut short. */
    if (channel_send(box->channel, message, size, NULL) < 0 && errno != EPIPE && errno != ECONNRESET)
        box_kill(box);
}

void box_kill(struct box *box)
{
    if (box->supervisor.pidfd >= 0)
        syscall(SYS_pidfd_send_signal, box->supervisor.pidfd, SIGKILL, NULL, 0);
    else
        box_destroy(box);
}

/* The launcher leads a process group, which holds the supervisor even before we have its pidfd. */
void box_destroy(struct box *box)
{
    if (box->launcher > 0)
        kill(-box->launcher, SIGKILL);
}

bool box_output_is_whole(const struct box *box)
{
    eventfd_t signaled;
    return eventfd_read(box->flushed, &signaled) == 0;
}

void box_discard(struct box *box)
{
    box->discarded = true;
    box_adopt(box, NULL, NULL);
    fd_drop(&box->channel);
    fd_drop(&box->flushed);
    for (size_t i = 0; i < PIPE_COUNT; i++)
        fd_drop(&box->pipes[i]);
    witness_drop(&box->workload);
    fd_drop(&box->proxy_socket);
    proxy_drop(&box->proxy);
    timer_start(box->timer, box->launcher > 0 ? EXIT_GRACE_MS : 0);
}

int box_figure(const struct box *box, enum cgroup_figure figure, uint64_t *out)
{
    struct cgroup_place place;

    cgroup_home_place(&box->daemon->host.cgroups, box->serial, &place);
    auto_fd int fd = cgroup_figure_open(&place, figure);
    return fd < 0 ? -1 : cgroup_figure_read(&place, figure, fd, out);
}

void boxes_note_reaped(struct daemon *daemon, pid_t child)
{
    struct box *box;

    LIST_FOREACH(box, &daemon->boxes, link) {
        if (box->launcher != child)
            continue;
        box->launcher = 0;
        box_kill(box);
        if (box->discarded)
            clear_up(box);
        return;
    }
}
