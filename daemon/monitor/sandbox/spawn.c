#include "daemon/monitor/sandbox/spawn.h"

#include "daemon/config/cores.h"
#include "daemon/monitor/sandbox/failure.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

int spawn_open_ends(int ours[HANDOVER_COUNT], int theirs[FD_HANDED_COUNT])
{
    static const int numbers[] = { [HANDOVER_STDIN] = STDIN_FILENO,
                                   [HANDOVER_STDOUT] = STDOUT_FILENO,
                                   [HANDOVER_STDERR] = STDERR_FILENO,
                                   [HANDOVER_TASK] = FD_TASK };
    int pair[2];

    for (size_t i = 0; i < COUNT(numbers); i++) {
        bool we_write = i == HANDOVER_STDIN || i == HANDOVER_TASK;
        if (pipe2(pair, O_CLOEXEC) < 0)
            return -1;
        ours[i] = pair[we_write];
        theirs[numbers[i]] = pair[!we_write];
        if (fcntl(ours[i], F_SETFL, O_NONBLOCK) < 0)
            return -1;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    ours[HANDOVER_CHANNEL] = pair[0];
    theirs[FD_CHANNEL] = pair[1];
    theirs[FD_FLUSHED] = ours[HANDOVER_FLUSHED] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return theirs[FD_FLUSHED] < 0 ? -1 : fcntl(pair[0], F_SETFL, O_NONBLOCK);
}

static int send_plan(int channel, const struct family *family, const struct sandbox_spec *spec,
                     const struct plan_fds *fds)
{
    static struct plan plan;
    struct passed_fds passed = { 0 };

    plan.type = MESSAGE_PLAN;
    plan.version = PLAN_VERSION;
    plan.host_id = family->id;
    plan.cores = (uint32_t)CPU_COUNT(&spec->cpus) ?: online_cores();
    plan.is_paired = family->pipes[STDIN_FILENO].inode != 0;
    plan.guarded = family->host->guard.inodes;
    snprintf(plan.store, sizeof plan.store, "%s", family->host->store);
    family_place(family, &plan.cgroup);
    memcpy(&plan.spec, spec, spec_size(spec));
    plan.leaves_network = family->passes_network_on;
    plan.has_used_network = fds->used_network >= 0;
    if (fds->system_tree >= 0)
        passed.fds[passed.count++] = fds->system_tree;
    if (plan.has_used_network)
        passed.fds[passed.count++] = fds->used_network;
    return channel_send(channel, &plan, plan_size(&plan), &passed);
}

int spawn_launcher(struct family *family, const struct sandbox_spec *spec, const struct plan_fds *fds,
                   int ends[HANDOVER_COUNT], struct error *error)
{
    const struct host *host = family->host;
    int theirs[FD_HANDED_COUNT];
    pid_t launcher = -1;

    memset(theirs, -1, sizeof theirs);
    theirs[FD_PROGRAM] = host->launcher_file;
    theirs[FD_DAEMON] = host->own_pidfd;
    int status = spawn_open_ends(ends, theirs);
    /* The core's ends of these two then lead nowhere. */
    for (int i = 0; i <= STDOUT_FILENO && family->pipes[i].inode != 0; i++) {
        fd_drop(&theirs[i]);
        theirs[i] = fd_release(&family->pipes[i].fd);
    }
    if (status == 0 && send_plan(ends[HANDOVER_CHANNEL], family, spec, fds) == 0)
        launcher = spawner_run(&host->spawner, basename(host->launcher), theirs);
    for (int i = 0; i <= FD_TASK; i++) /* the monitor keeps the others */
        fd_drop(&theirs[i]);
    if (launcher > 0) {
        family->launcher = launcher;
        return 0;
    }
    error_invalid(error, "cannot start %s: %s", host->launcher, strerror(errno));
    error_launcher(error, error->message);
    return error_unless_busy(error, "start a sandbox");
}
