#include "launcher/session/session.h"

#include "launcher/mounts/mount_table.h"
#include "launcher/sandbox/fork.h"
#include "launcher/session/command.h"
#include "launcher/session/layer.h"
#include "launcher/supervisor/command_kill.h"
#include "launcher/supervisor/denials.h"
#include "launcher/supervisor/steps.h"
#include "launcher/supervisor/views.h"
#include "launcher/workload/init.h"
#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#define KILL_PAUSE_MS 2
/* Answering a denied call costs the daemon's cgroup more than the caller's, so a long series is slowed. */
#define DENIAL_US 5000
#define DENIAL_BURST_US (2000ULL * DENIAL_US)

/* It is free once the supervisor and the relay are gone, and nothing is left to kill. */
struct place {
    uint64_t serial;
    pid_t supervisor;
    bool to_kill; /* its supervisor has died, and left that to us */
    struct cgroup_switches switches;
};

static struct place places[SESSION_MAX_COMMANDS];
static struct command_notes *notes; /* for each place */
static size_t places_used;          /* none from here on has ever been */

static void set_end(const struct sandbox *sandbox, const struct session_end *end)
{
    if (timerfd_settime(sandbox->timer, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){ .it_value = timespec_of(MAX(end->deadline_us, 1)) }, NULL) < 0)
        _exit(EXIT_FAILURE);
}

static pid_t sender; /* of a snapshot, until it is reaped */

/* If there is one still, or none can be made, whoever reads the layer finds it cut off. */
static void start_snapshot(const struct space *space, int pipe)
{
    const int kept[] = { space->written, space->merged, space->lower, pipe };
    int highest = 0;

    if (sender > 0 || (sender = fork_plain()) != 0)
        return;
    for (size_t i = 0; i < COUNT(kept); i++)
        highest = MAX(highest, kept[i]);
    for (int fd = 0; fd < highest; fd++)
        if (fd != kept[0] && fd != kept[1] && fd != kept[2] && fd != kept[3])
            close(fd);
    close_range((unsigned)highest + 1, ~0U, 0);
    _exit(fcntl(pipe, F_SETFL, 0) < 0 || layer_send(space->written, space->merged, space->lower, pipe) < 0);
}

/* A daemon that hangs up no longer wants the session, which is no failure. */
static void hear_daemon(const struct sandbox *sandbox)
{
    struct passed_fds passed = { 0 };
    struct session_end message;

    ssize_t size = channel_receive(FD_CHANNEL, &message, sizeof message, &passed, 0);
    if (size == sizeof message && message.type == MESSAGE_END_AT)
        set_end(sandbox, &message);
    else if (size == sizeof message.type && message.type == MESSAGE_SNAPSHOT && passed.count == 1)
        start_snapshot(&sandbox->space, passed.fds[0]);
    else
        _exit(size == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    passed_fds_close(&passed);
}

static void start_init(struct sandbox *sandbox)
{
    struct command_order order = { MESSAGE_COMMAND };
    struct init_start_fds fds = { FD_PROGRAM, fd_release(&sandbox->workload) };

    memcpy(fds.cgroup_exits, sandbox->cgroup_exits, sizeof fds.cgroup_exits);
    channel_send_sparse(sandbox->inner, &order, sizeof order, &order.present, &fds, sizeof fds);
    fds_close(&fds, sizeof fds);
    memset(sandbox->cgroup_exits, -1, sizeof sandbox->cgroup_exits);
    fds_close(&sandbox->cgroup, sizeof sandbox->cgroup);
    step_hear(sandbox, sandbox->inner, MESSAGE_SERVING, NULL);
}

static bool is_free(size_t place)
{
    return places[place].supervisor == 0 && !places[place].to_kill && notes[place].relay == 0;
}

static void refuse_busy(struct sandbox *sandbox, int channel, const char *why)
{
    refuse(sandbox, FAILURE_BUSY, 0, "end some of the session's background processes", "%s", why);
    channel_send_now(channel, &sandbox->failure, sizeof sandbox->failure, NULL);
    sandbox->failure.type = 0;
}

/* A command's supervisor gets nothing of another command's. */
static _Noreturn void become_supervisor(struct watch *watch, int door, const struct command_fds *fds, size_t place)
{
    struct sandbox *sandbox = watch->sandbox;

    for (size_t i = 0; i < places_used; i++)
        if (places[i].supervisor != 0 || places[i].to_kill)
            fds_close(&places[i].switches, sizeof places[i].switches);
    close(door);
    close(watch->children);
    fd_drop(&sandbox->notifications);
    fd_drop(&sandbox->timer);
    fd_drop(&views.mounts);
    fds_close(&sandbox->space, sizeof sandbox->space);
    sandbox->serial = places[place].serial;
    command_supervise(sandbox, fds, &notes[place]);
}

static void take_command(struct watch *watch, int door)
{
    struct command_order order = { 0 };
    struct command_fds fds;
    size_t place = 0;

    ssize_t size = channel_receive_sparse(door, &order, sizeof order, &order.present, &fds, sizeof fds);
    if (size == 0)
        _exit(EXIT_SUCCESS);
    if (size < 0)
        return;
    while (place < places_used && !is_free(place))
        place++;
    pid_t child = -1;
    if (place < COUNT(places)) {
        places_used = MAX(places_used, place + 1);
        places[place].serial = order.serial;
        notes[place].denials.denial_count = 0;
        if ((child = fork_plain()) == 0)
            become_supervisor(watch, door, &fds, place);
    }
    if (child < 0) {
        refuse_busy(watch->sandbox, fds.channel,
                    place < COUNT(places) ? "no process can be made for the command"
                                          : "too many commands are running, or have their output held open");
    } else {
        places[place].supervisor = child;
        places[place].switches = fds.cgroup.switches;
        memset(&fds.cgroup.switches, -1, sizeof fds.cgroup.switches);
    }
    fds_close(&fds, sizeof fds);
}

static void reap(const struct watch *watch)
{
    int status;

    for (pid_t child; (child = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (child == watch->workload)
            _exit(EXIT_FAILURE);
        if (child == sender)
            sender = 0;
        for (size_t i = 0; i < places_used; i++) {
            if (notes[i].relay == child)
                notes[i].relay = 0;
            if (places[i].supervisor != child)
                continue;
            places[i].supervisor = 0;
            places[i].to_kill = status != 0;
            if (status == 0)
                fds_close(&places[i].switches, sizeof places[i].switches);
        }
    }
}

/* Returns whether any process is left to kill. */
static bool kill_abandoned(const struct sandbox *sandbox)
{
    bool left = false;

    for (struct place *place = places; place < places + places_used; place++) {
        if (!place->to_kill)
            continue;
        place->to_kill = command_kill(sandbox, place->serial, &place->switches);
        left |= place->to_kill;
        if (!place->to_kill)
            fds_close(&place->switches, sizeof place->switches);
    }
    return left;
}

/* A process is its command's for as long as it lives, since it cannot leave that cgroup. */
static struct verdict *denials_of(pid_t process)
{
    static struct verdict of_ended_commands;
    char path[32], name[CGROUP_NAME_BYTES], memberships[4096];

    snprintf(path, sizeof path, "%d/cgroup", process);
    if (kernel_file_read(views.proc, path, memberships, sizeof memberships) < 0)
        return &of_ended_commands;
    for (size_t i = 0; i < places_used; i++) {
        snprintf(name, sizeof name, "/" COMMAND_CGROUP_FORMAT "\n", places[i].serial);
        if (places[i].supervisor != 0 && strstr(memberships, name))
            return &notes[i].denials;
    }
    return &of_ended_commands;
}

static _Noreturn void serve(struct watch *watch, int door)
{
    struct sandbox *sandbox = watch->sandbox;
    enum { TIMER, DAEMON, DOOR, CHILDREN, MOUNTS, DENIALS };
    struct pollfd sources[] = {
        [TIMER] = { sandbox->timer, POLLIN },
        [DAEMON] = { FD_CHANNEL, POLLIN },
        [DOOR] = { door, POLLIN },
        [CHILDREN] = { watch->children, POLLIN },
        [MOUNTS] = { views.mounts, POLLPRI },
        [DENIALS] = { sandbox->notifications, POLLIN },
    };

    uint64_t denials_paid_us = 0;

    for (;;) {
        struct signalfd_siginfo unused;
        bool resting = denials_paid_us > monotonic_us() + DENIAL_BURST_US;
        int pause_ms = kill_abandoned(sandbox) ? KILL_PAUSE_MS : resting ? 10 * DENIAL_US / 1000 : -1;

        sources[DENIALS].revents = 0;
        if (poll(sources, COUNT(sources) - resting, pause_ms) < 0)
            continue;
        if (sources[TIMER].revents)
            _exit(EXIT_SUCCESS);
        if (sources[MOUNTS].revents && !mount_table_has_guards(sandbox))
            _exit(EXIT_FAILURE);
        if (sources[CHILDREN].revents && read(watch->children, &unused, sizeof unused) > 0)
            reap(watch);
        if (sources[DAEMON].revents)
            hear_daemon(sandbox);
        if (sources[DOOR].revents)
            take_command(watch, door);
        if (sources[DENIALS].revents & POLLIN) {
            denial_answer(watch, denials_of);
            denials_paid_us = MAX(denials_paid_us, monotonic_us()) + DENIAL_US;
        } else if (sources[DENIALS].revents) {
            sources[DENIALS].fd = -1;
        }
    }
}

void session_main(struct sandbox *sandbox)
{
    struct watch watch = { .sandbox = sandbox };
    const uint32_t serving = MESSAGE_SERVING;
    struct session_end end;
    int door[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, door) < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "making a socket pair");
    step_build(&watch, door[1]);
    close(door[1]);
    step_measure(&watch);
    if (step_hear_daemon(sandbox, MESSAGE_END_AT, &end, sizeof end) != sizeof end)
        _exit(EXIT_FAILURE);
    set_end(sandbox, &end);
    start_init(sandbox);

    fd_drop(&sandbox->parent);
    sandbox->parent = (int)syscall(SYS_pidfd_open, getpid(), 0);
    notes = mmap(NULL, COUNT(places) * sizeof *notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sandbox->parent < 0 || notes == MAP_FAILED)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "preparing for commands");
    step_tell_daemon(&serving, sizeof serving, NULL);
    serve(&watch, door[0]);
}
