#include "launcher/session/command.h"

#include "launcher/controls/table.h"
#include "launcher/sandbox/fork.h"
#include "launcher/streams/relay.h"
#include "launcher/supervisor/steps.h"
#include "launcher/workload/init.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static void open_pair(struct sandbox *sandbox, int *ours, int *theirs)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "making a socket pair");
    *ours = pair[0];
    *theirs = pair[1];
}

/* Until now, `inner` has led to the session's init. */
static void order_workload(struct watch *watch, struct init_fds *fds)
{
    struct sandbox *sandbox = watch->sandbox;
    struct command_order order = { MESSAGE_COMMAND, .serial = sandbox->serial };
    auto_fd int init = sandbox->inner;

    open_pair(sandbox, &sandbox->inner, &fds->inner);
    open_pair(sandbox, &watch->children, &fds->ending);
    memcpy(fds->cgroup_entries, sandbox->cgroup.entries, sizeof fds->cgroup_entries);
    memset(sandbox->cgroup.entries, -1, sizeof sandbox->cgroup.entries);
    if (channel_send_sparse(init, &order, sizeof order, &order.present, fds, sizeof *fds) < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "asking for the command's process");
    fds_close(fds, sizeof *fds);
}

/* Returns the descriptor whose closing tells the relay that the command is over. */
static int fork_relay(struct sandbox *sandbox, struct relay *relay, struct command_notes *notes)
{
    int over;

    open_pair(sandbox, &over, &relay->over);
    pid_t child = fork_plain();
    if (child < 0)
        sandbox_abandon_at(sandbox, "raise the daemon's limit on processes", "forking the command's relay");
    if (child == 0) {
        relay_close_others(relay);
        relay_run(relay, -1);
        step_leave(EXIT_SUCCESS);
    }
    notes->relay = child;
    relay_close(relay);
    return over;
}

static void park(struct sandbox *sandbox)
{
    const uint32_t parked = MESSAGE_PARKED;
    auto_fd int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    struct passed_fds passed;
    struct pollfd ends[] = { { sandbox->inner, POLLIN }, { FD_CHANNEL } };

    controls_apply(sandbox, STAGE_WATCH);
    /* Another command may have stopped the workload. The monitor does not know us yet, and can only hang up. */
    if (TEMP_FAILURE_RETRY(poll(ends, COUNT(ends), -1)) < 0 || ends[1].revents)
        _exit(EXIT_FAILURE);
    step_hear(sandbox, sandbox->inner, MESSAGE_CONFINED, &passed);
    sandbox->workload = passed.count > 0 ? passed.fds[0] : -1;
    step_tell_daemon(&parked, sizeof parked, &(struct passed_fds){ 2, { self, sandbox->workload } });
}

/* Only the daemon knows whether the output was within its limit. It hangs up to let the other processes go on. */
static int await_leave(void)
{
    struct command_signal message;
    ssize_t size;

    do
        size = channel_receive(FD_CHANNEL, &message, sizeof message, NULL, 0);
    while (size == sizeof message && message.type == MESSAGE_SIGNAL);
    return size > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

void command_supervise(struct sandbox *sandbox, const struct command_fds *fds, struct command_notes *notes)
{
    static struct release release;
    struct watch watch = { .sandbox = sandbox, .verdict.type = MESSAGE_VERDICT };
    struct init_fds for_init = { .task = fds->task };
    struct relay relay;

    if (dup3(fds->channel, FD_CHANNEL, O_CLOEXEC) < 0)
        _exit(EXIT_FAILURE);
    close(fds->channel);
    sandbox->kind = KIND_COMMAND;
    sandbox->cgroup = fds->cgroup;
    sandbox->ready.count = 0;
    if (relay_open(&relay, fds->streams, for_init.streams, fds->flushed) < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "making the command's pipes");
    order_workload(&watch, &for_init);
    int over = fork_relay(sandbox, &relay, notes);
    park(sandbox);

    step_measure(&watch);
    step_watch(&watch, &release);
    close(over);
    watch.verdict.denial_count = MIN(notes->denials.denial_count, VERDICT_MAX_DENIALS);
    memcpy(watch.verdict.denials, notes->denials.denials, watch.verdict.denial_count * sizeof *watch.verdict.denials);
    step_report(&watch, &release);
    step_leave(await_leave());
}
