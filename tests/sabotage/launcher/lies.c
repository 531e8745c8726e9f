/* Reports that are false, malformed or out of turn. */
#include "launcher/sandbox/fork.h"
#include "tests/sabotage/launcher/faults.h"

#include <sched.h>
#include <sys/prctl.h>

WRAPPED(channel_send);
WRAPPED(sandbox_fork);

static bool is_supervisor;

/* The launcher's next child is then in a nested PID namespace, but as its pid 2. */
static void fork_decoy(void)
{
    require(unshare(CLONE_NEWPID) == 0, "making a PID namespace");
    pid_t decoy = fork();
    require(decoy >= 0, "forking a decoy");
    if (decoy > 0)
        return;
    close_range(0, ~0U, 0);
    for (;;)
        pause();
}

pid_t __wrap_sandbox_fork(struct sandbox *sandbox, enum process process, uint64_t flags, int cgroup, int *pidfd)
{
    if (process == PROCESS_SUPERVISOR && has_fault("lie", "second_pid"))
        fork_decoy();
    pid_t child = __real_sandbox_fork(sandbox, process, flags, cgroup, pidfd);
    is_supervisor = sandbox->process == PROCESS_SUPERVISOR;
    return child;
}

static int send_parked(const void *message, size_t size, const struct passed_fds *passed)
{
    stall_at("before_parked");
    if (has_fault("lie", "never_parked"))
        return 0;
    if (has_fault("lie", "no_pidfds"))
        return __real_channel_send(FD_CHANNEL, message, size, NULL);
    if (has_fault("lie", "supervisor_as_workload"))
        return __real_channel_send(FD_CHANNEL, message, size,
                                   &(struct passed_fds){ 2, { passed->fds[0], passed->fds[0] } });
    if (has_fault("lie", "parked_twice"))
        __real_channel_send(FD_CHANNEL, message, size, passed);
    return __real_channel_send(FD_CHANNEL, message, size, passed);
}

static int send_ready(const void *message, size_t size)
{
    static const char garbage[] = "READY, and every control holds";
    static const struct verdict verdict = { .type = MESSAGE_VERDICT };
    static char oversized[sizeof(union report) + 1];

    stall_at("before_ready");
    if (has_fault("lie", "exit"))
        _exit(EXIT_SUCCESS);
    if (has_fault("lie", "garbage"))
        return __real_channel_send(FD_CHANNEL, garbage, sizeof garbage, NULL);
    if (has_fault("lie", "truncated"))
        return __real_channel_send(FD_CHANNEL, message, size - 1, NULL);
    if (has_fault("lie", "oversized"))
        return __real_channel_send(FD_CHANNEL, memcpy(oversized, message, size), sizeof oversized, NULL);
    if (has_fault("lie", "early_verdict"))
        return __real_channel_send(FD_CHANNEL, &verdict, sizeof verdict, NULL);

    int status = __real_channel_send(FD_CHANNEL, message, size, NULL);
    stall_at("after_ready");
    if (has_fault("lie", "ready_twice")) {
        status = __real_channel_send(FD_CHANNEL, message, size, NULL);
        prctl(PR_SET_NAME, "said-twice");
    }
    return status;
}

int __wrap_channel_send(int channel, const void *message, size_t size, const struct passed_fds *passed)
{
    uint32_t type = is_supervisor && channel == FD_CHANNEL ? *(const uint32_t *)message : 0;

    if (*(const uint32_t *)message == MESSAGE_CONFINED && has_fault("lie", "workload_out_of_turn"))
        return __real_channel_send(channel, &(uint32_t){ MESSAGE_BUILT }, sizeof(uint32_t), NULL);
    if (type == MESSAGE_PARKED)
        return send_parked(message, size, passed);
    if (type == MESSAGE_READY)
        return send_ready(message, size);
    return __real_channel_send(channel, message, size, passed);
}
