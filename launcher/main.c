/* The launcher: prepares one sandbox on the host, forks its supervisor, confines itself and relays the streams. */
#include "launcher/controls/table.h"
#include "launcher/guards/sweeper.h"
#include "launcher/sandbox/fork.h"
#include "launcher/session/session.h"
#include "launcher/streams/paired.h"
#include "launcher/streams/relay.h"
#include "launcher/supervisor/supervisor.h"
#include "launcher/workload/init.h"
#include "launcher/workload/workload.h"
#include "proto/messages/session.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static struct sandbox sandbox;
static struct relay relay;
static int paired[2] = { -1, -1 }; /* our copies of stdin and stdout */

static void read_plan(void)
{
    struct passed_fds passed = { 0 };
    ssize_t size = channel_receive(FD_CHANNEL, &sandbox.plan, sizeof sandbox.plan, &passed, 0);

    sandbox.given.used_network = sandbox.plan.has_used_network && passed.count > 0 ? passed.fds[--passed.count] : -1;
    sandbox.given.system_tree = passed.count > 0 ? passed.fds[0] : -1;
    if (size > 0 && plan_is_valid(&sandbox.plan, (size_t)size) && chdir("/") == 0)
        return;
    (void)fputs("sallyport-launcher is started by the sallyportd of the same build; use 'sallyport run'\n", stderr);
    errno = EPROTO;
    sandbox_abandon_at(&sandbox, "restart the daemon after an upgrade", "reading the plan");
}

/* Moves the daemon's pipes aside and puts new ones at 0, 1 and 2, for the workload to inherit. */
static int open_streams(void)
{
    int outer[3], inner[3];

    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if ((outer[stream] = fcntl(stream, F_DUPFD_CLOEXEC, 0)) < 0)
            return -1;
    if (sandbox.plan.is_paired) {
        paired[STDIN_FILENO] = fd_release(&outer[STDIN_FILENO]);
        paired[STDOUT_FILENO] = fd_release(&outer[STDOUT_FILENO]);
    }
    if (relay_open(&relay, outer, inner, FD_FLUSHED) < 0)
        return -1;
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (inner[stream] >= 0 && dup2(inner[stream], stream) < 0)
            return -1;
    fds_close(inner, sizeof inner);
    return 0;
}

static pid_t fork_supervisor(const int pair[2], int *pidfd)
{
    pid_t supervisor = sandbox_fork(&sandbox, PROCESS_SUPERVISOR, sandbox.clone_flags, -1, pidfd);
    if (supervisor < 0 && errno == EAGAIN)
        sandbox_abandon_at(&sandbox, "raise the daemon's limit on processes", "forking the supervisor");
    if (supervisor < 0) {
        sandbox.control = CONTROL_NAMESPACES;
        fail(&sandbox, namespaces_remedy(), "making the namespaces");
        sandbox_abandon(&sandbox);
    }
    close(pair[supervisor != 0]);
    sandbox.outer = pair[supervisor == 0];
    if (supervisor == 0) {
        relay_close(&relay);
        fds_close(paired, sizeof paired);
        if (sandbox.kind == KIND_SESSION)
            session_main(&sandbox);
        supervisor_main(&sandbox);
    }
    for (int fd = 0; fd <= FD_TASK; fd++)
        close(fd);
    if (sandbox.kind == KIND_SESSION)
        close(FD_PROGRAM);
    return supervisor;
}

/* The supervisor parks only after our first message, and sends READY only with our measurements. */
static void confine(void)
{
    struct limits_message limits;

    controls_apply(&sandbox, STAGE_DROP);
    if (sandbox_has_host_folders(&sandbox)) {
        channel_send_type(sandbox.outer, MESSAGE_CONFINED);
        /* The supervisor has left, and has told the daemon if there was anything to tell. */
        if (channel_receive(sandbox.outer, &limits, sizeof limits, NULL, 0) != sizeof limits)
            sandbox_abandon(&sandbox);
        sandbox.built_ahead = limits.built_ahead;
        controls_apply(&sandbox, STAGE_CONFIRM);
    }
    controls_measure(&sandbox);
    channel_send(sandbox.outer, &sandbox.ready, ready_size(&sandbox.ready), NULL);
}

int main(void)
{
    int status, pair[2], pidfd = -1;

    if (strcmp(program_invocation_name, INIT_PROGRAM) == 0) {
        init_main(&sandbox);
        workload_join(&sandbox);
    }
    sandbox_init(&sandbox);
    read_plan();
    sandbox.kind = sandbox.plan.spec.session ? KIND_SESSION : KIND_RUN;
    prctl(PR_SET_NAME, "sallyport-launcher", 0, 0, 0);
    if (sandbox.kind == KIND_RUN)
        close(FD_PROGRAM);
    umask(022);
    if (spec_has_sweeper(&sandbox.plan.spec))
        sweeper_start(&sandbox);
    if (open_streams() < 0) {
        sandbox.control = CONTROL_DESCRIPTORS;
        fail(&sandbox, REMEDY_HOST, "making the workload's pipes");
        sandbox_abandon(&sandbox);
    }
    /* Before we enter a used network namespace, whose sockets are counted. */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        sandbox_abandon_at(&sandbox, REMEDY_HOST, "making a socket pair");
    controls_apply(&sandbox, STAGE_HOST);

    pid_t supervisor = fork_supervisor(pair, &pidfd);
    (void)signal(SIGPIPE, SIG_IGN);
    confine();
    if (sandbox.plan.is_paired)
        paired_hold(&paired[STDOUT_FILENO], &relay, sandbox.outer, pidfd);
    fd_drop(&sandbox.outer);
    relay_run(&relay, -1);
    _exit(TEMP_FAILURE_RETRY(waitpid(supervisor, &status, 0)) < 0 || status != 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
