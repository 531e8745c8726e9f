#include "launcher/supervisor/steps.h"

#include "launcher/controls/table.h"
#include "launcher/sandbox/fork.h"
#include "launcher/supervisor/files/at_limit.h"
#include "launcher/supervisor/files/collect.h"
#include "launcher/supervisor/usage.h"
#include "launcher/supervisor/views.h"
#include "launcher/syscalls/policy.h"
#include "launcher/workload/workload.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define TEARDOWN_DELAY_US 1000

static union report heard;

static _Noreturn void give_up(struct sandbox *sandbox, enum control_id control, const char *step)
{
    sandbox->control = control;
    fail(sandbox, REMEDY_HOST, "%s", step);
    sandbox_abandon(sandbox);
}

/* Passes on a failure that the workload or the launcher reports. */
void step_hear(struct sandbox *sandbox, int channel, enum message_type type, struct passed_fds *passed)
{
    ssize_t size = channel_receive(channel, &heard, sizeof heard, passed, 0);

    if (size == sizeof heard.failure && heard.type == MESSAGE_FAILED) {
        sandbox->failure = heard.failure;
        sandbox_abandon(sandbox);
    }
    if (size == 0 && sandbox->kind == KIND_COMMAND) {
        refuse(sandbox, FAILURE_DISTURBED, 0, "", "was killed");
        sandbox_abandon(sandbox);
    }
    if (size >= 0)
        errno = size == 0 ? ESRCH : EPROTO;
    if (size < (ssize_t)sizeof heard.type || heard.type != type)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "waiting for the sandbox to be built");
}

static void hear_measurements(struct sandbox *sandbox, int channel)
{
    struct ready *ready = &sandbox->ready;

    step_hear(sandbox, channel, MESSAGE_READY, NULL);
    if (heard.ready.count > READY_MAX_NOTES - ready->count)
        _exit(EXIT_FAILURE);
    memcpy(ready->notes + ready->count, heard.ready.notes, heard.ready.count * sizeof *ready->notes);
    ready->count += heard.ready.count;
}

/* A daemon that hangs up no longer wants the sandbox, which is no failure. But a command's workload must be killed. */
size_t step_hear_daemon(const struct sandbox *sandbox, enum message_type type, void *message, size_t size)
{
    ssize_t got = channel_receive(FD_CHANNEL, message, size, NULL, 0);

    if (got < (ssize_t)sizeof(uint32_t) || *(uint32_t *)message != type)
        _exit(got == 0 && sandbox->kind != KIND_COMMAND ? EXIT_SUCCESS : EXIT_FAILURE);
    return (size_t)got;
}

void step_tell_daemon(const void *message, size_t size, const struct passed_fds *passed)
{
    if (channel_send(FD_CHANNEL, message, size, passed) < 0)
        _exit(EXIT_FAILURE);
}

/* This comes before the supervisor takes its own ids: only the daemon's may place a process in a v2 cgroup. */
static void fork_workload(struct watch *watch)
{
    struct sandbox *sandbox = watch->sandbox;
    int cgroup = sandbox->plan.cgroup.version == 2 ? sandbox->cgroup.entries[0] : -1;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "making a socket pair");
    watch->workload = sandbox_fork(sandbox, PROCESS_WORKLOAD, sandbox->kind == KIND_SESSION ? CLONE_NEWPID : 0, cgroup,
                                   &sandbox->workload);
    if (watch->workload < 0 && cgroup >= 0)
        give_up(sandbox, CONTROL_CGROUP, "forking the workload");
    if (watch->workload < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "forking the workload");

    close(pair[watch->workload != 0]);
    sandbox->inner = pair[watch->workload == 0];
    if (watch->workload == 0)
        workload_main(sandbox);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    close(FD_TASK);
}

static void prepare_watch(struct watch *watch)
{
    sigset_t children;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        sigprocmask(SIG_SETMASK, &children, NULL) < 0 ||
        (watch->children = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        give_up(watch->sandbox, CONTROL_DEADLINE, "watching for children");
    if (views_open(watch->sandbox->plan.spec.path_rules_bytes > 0) < 0)
        give_up(watch->sandbox, CONTROL_ROOT, "opening the kernel's folders");
    watch->profile = policy_profile(watch->sandbox);
}

void step_build(struct watch *watch, int door)
{
    struct sandbox *sandbox = watch->sandbox;
    const uint32_t parked = MESSAGE_PARKED;
    struct passed_fds passed;

    controls_apply(sandbox, STAGE_INIT);
    fork_workload(watch);
    controls_apply(sandbox, STAGE_BUILD);
    controls_apply(sandbox, STAGE_SEAL);
    sandbox->layout.type = MESSAGE_BUILT;
    channel_send(sandbox->inner, &sandbox->layout, offsetof(struct layout, names) + sandbox->layout.names_bytes, NULL);
    prepare_watch(watch);
    auto_fd int self = (int)syscall(SYS_pidfd_open, getpid(), 0);

    step_hear(sandbox, sandbox->inner, MESSAGE_CONFINED, &passed);
    sandbox->notifications = passed.count > 0 ? passed.fds[0] : -1;
    controls_apply(sandbox, STAGE_PARK);
    /* With no host folder to confirm, the launcher has already taken its last step. */
    if (sandbox_has_host_folders(sandbox))
        step_hear(sandbox, sandbox->outer, MESSAGE_CONFINED, NULL);
    else
        hear_measurements(sandbox, sandbox->outer);
    auto_fd int proxy = fd_release(&sandbox->proxy_socket);
    auto_fd int sweeper = fd_release(&sandbox->sweeper);
    const int optional[] = { sweeper, door, proxy };
    passed = (struct passed_fds){ 2, { self, sandbox->workload } };
    for (size_t i = 0; i < COUNT(optional); i++)
        if (optional[i] >= 0)
            passed.fds[passed.count++] = optional[i];
    step_tell_daemon(&parked, sizeof parked, &passed);
}

void step_measure(struct watch *watch)
{
    struct sandbox *sandbox = watch->sandbox;
    bool launcher_confirms = sandbox_has_host_folders(sandbox) && sandbox->kind != KIND_COMMAND;
    const uint32_t parked = MESSAGE_PARKED;
    struct limits_message limits;

    if (step_hear_daemon(sandbox, MESSAGE_LIMITS, &limits, sizeof limits) != sizeof limits ||
        !limits_are_valid(&limits.limits))
        _exit(EXIT_FAILURE);
    sandbox->limits = limits.limits;
    if (launcher_confirms)
        channel_send(sandbox->outer, &limits, sizeof limits, NULL);
    controls_apply(sandbox, STAGE_LIMIT);
    channel_send(sandbox->inner, &limits, sizeof limits, NULL);
    if (sandbox->kind != KIND_COMMAND)
        controls_apply(sandbox, STAGE_SELF_CONFINE);
    controls_measure(sandbox);

    hear_measurements(sandbox, sandbox->inner);
    if (launcher_confirms)
        hear_measurements(sandbox, sandbox->outer);
    if (sandbox->plan.is_paired &&
        channel_send(sandbox->outer, &parked, sizeof parked, &(struct passed_fds){ 1, { sandbox->workload } }) < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "passing the workload to the launcher");

    watch->cpu_before_us = usage_cpu_us(sandbox);
    watch->session_ooms = usage_session_ooms(sandbox);
    step_tell_daemon(&sandbox->ready, ready_size(&sandbox->ready), NULL);
    if (!sandbox->plan.is_paired)
        fd_drop(&sandbox->outer);
    if (sandbox->kind != KIND_SESSION)
        fd_drop(&sandbox->canary_socket);
}

/* The daemon starts the clock before it sends the task. A workload that has gone on without that is not let run. */
static uint64_t await_release(const struct sandbox *sandbox, struct release *release)
{
    struct pollfd ends[] = { { FD_CHANNEL, POLLIN }, { sandbox->inner, POLLIN } };

    /* The first is looked at once more, since it may have become ready between the two. */
    if (TEMP_FAILURE_RETRY(ppoll(ends, COUNT(ends), NULL, NULL)) < 0 ||
        (!ends[0].revents && ppoll(ends, 1, &(struct timespec){ 0 }, NULL) != 1) ||
        !release_is_valid(release, step_hear_daemon(sandbox, MESSAGE_RELEASE, release, sizeof *release)))
        _exit(EXIT_FAILURE);
    return MIN(release->released_us, monotonic_us());
}

void step_watch(struct watch *watch, struct release *release)
{
    const uint32_t hatch = MESSAGE_HATCH;

    watch->started_us = await_release(watch->sandbox, release);
    watch->has_files = release->has_files;
    if (watch->has_files && watch->sandbox->hatch >= 0)
        channel_send(watch->sandbox->inner, &hatch, sizeof hatch, &(struct passed_fds){ 1, { watch->sandbox->hatch } });
    watch_run(watch);
}

/* In a session, an overlay's changes are those of all commands so far, and would come again with each. */
void step_report(struct watch *watch, const struct release *release)
{
    const struct sandbox *sandbox = watch->sandbox;
    struct verdict *verdict = &watch->verdict;

    verdict->files_at_limit = files_count_at_limit(sandbox, verdict);
    verdict->files_follow = release->pattern_count > 0 || (sandbox_has_changes(sandbox) && sandbox->kind == KIND_RUN);
    step_tell_daemon(verdict, sizeof *verdict, NULL);
    if (verdict->files_follow)
        files_send(sandbox, release);
}

/* Freeing a sandbox takes the kernel a millisecond, often on the processor that is writing or reading the answer. */
void step_leave(int status)
{
    usleep(TEARDOWN_DELAY_US);
    _exit(status);
}
