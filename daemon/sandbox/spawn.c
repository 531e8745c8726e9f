#include "daemon/sandbox/spawn.h"

#include "daemon/config/cores.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

static int open_ends(struct box *box, int theirs[FD_HANDED_COUNT])
{
    static const int numbers[PIPE_COUNT] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, FD_TASK };
    int pair[2];

    for (size_t i = 0; i < PIPE_COUNT; i++) {
        bool we_write = i == PIPE_STDIN || i == PIPE_TASK;
        if (pipe2(pair, O_CLOEXEC) < 0)
            return -1;
        box->pipes[i] = pair[we_write];
        theirs[numbers[i]] = pair[!we_write];
        if (fcntl(box->pipes[i], F_SETFL, O_NONBLOCK) < 0)
            return -1;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    box->channel = pair[0];
    theirs[FD_CHANNEL] = pair[1];
    box->flushed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    theirs[FD_FLUSHED] = box->flushed;
    theirs[FD_PROGRAM] = box->daemon->host.launcher_file;
    theirs[FD_DAEMON] = box->daemon->host.own_pidfd;
    return box->flushed < 0 ? -1 : fcntl(box->channel, F_SETFL, O_NONBLOCK);
}

static int send_plan(struct box *box, const struct sandbox_spec *spec)
{
    static struct plan plan = { .type = MESSAGE_PLAN, .version = PLAN_VERSION };
    struct host *host = &box->daemon->host;
    const struct settings *settings = &box->daemon->config->settings;

    box->serial = host->cgroups.next_run++;
    box->network = spec->network;
    box->uid_first = plan.uid_first = settings->uid_first;
    box->uid_count = plan.uid_count = geteuid() == 0 ? settings->uid_count : 0;
    plan.cores = online_cores();
    plan.guarded = host->guarded;
    cgroup_home_place(&host->cgroups, box->serial, &plan.cgroup);
    memcpy(&plan.spec, spec, spec_size(spec));
    return channel_send(box->channel, &plan, plan_size(&plan), NULL);
}

int spawn_launcher(struct box *box, const struct sandbox_spec *spec, struct error *error)
{
    const char *path = box->daemon->host.launcher;
    int theirs[FD_HANDED_COUNT];

    memset(theirs, -1, sizeof theirs);
    memset(box->pipes, -1, sizeof box->pipes);
    box->channel = box->flushed = -1;
    bool started = open_ends(box, theirs) == 0 && send_plan(box, spec) == 0 &&
                   (box->launcher = spawner_run(&box->daemon->host.spawner, basename(path), theirs)) > 0;
    for (int i = 0; i <= FD_TASK; i++) /* the daemon keeps the others */
        fd_drop(&theirs[i]);
    if (started)
        return 0;

    fd_drop(&box->channel);
    fd_drop(&box->flushed);
    for (size_t i = 0; i < PIPE_COUNT; i++)
        fd_drop(&box->pipes[i]);
    if (errno == EMFILE || errno == ENFILE || errno == EAGAIN || errno == ENOMEM)
        return error_set(error, REASON_BUSY, "the daemon cannot start a sandbox now (%s); try again shortly",
                         strerror(errno));
    return error_control(error, CONTROL_NAMESPACES, "cannot start %s: %s", path, strerror(errno));
}
