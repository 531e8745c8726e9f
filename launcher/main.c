/* The launcher: prepares one sandbox on the host's side, forks its supervisor, relays its streams and clears up. */
#include "launcher/control.h"
#include "launcher/fork.h"
#include "launcher/mounts/pin.h"
#include "launcher/relay.h"
#include "supervisor/supervisor.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static struct sandbox sandbox;
static struct relay relay;

/* A sandbox may wait long for its task. Only this process can still see whether the folders are the ones named. */
static void confirm_pins(int supervisor)
{
    struct limits_message question;
    if (channel_receive(supervisor, &question, sizeof question, NULL, 0) != sizeof question)
        return;
    sandbox.control = CONTROL_WORKSPACE;
    if (pins_confirm(&sandbox, question.built_ahead) < 0)
        channel_send(supervisor, &sandbox.failure, sizeof sandbox.failure, NULL);
    else
        channel_send_type(supervisor, MESSAGE_READY);
}

/* The cgroup of a supervisor that was killed is left to the daemon, which reads the usage from it first. */
static int outlive(pid_t supervisor, int channel)
{
    int status;

    for (int fd = 0; fd <= FD_TASK; fd++)
        close(fd);
    pins_close(&sandbox);
    if (channel >= 0)
        confirm_pins(channel);
    if (capabilities_drop(&sandbox) < 0)
        return EXIT_FAILURE;
    relay_run(&relay);
    if (TEMP_FAILURE_RETRY(waitpid(supervisor, &status, 0)) < 0 || status != 0)
        return EXIT_FAILURE;
    return cgroup_remove(&sandbox.plan.cgroup) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(void)
{
    int pair[2] = { -1, -1 };
    int pidfd;

    sandbox_init(&sandbox);
    ssize_t size = channel_receive(FD_CHANNEL, &sandbox.plan, sizeof sandbox.plan, NULL, 0);
    if (size <= 0 || !plan_is_valid(&sandbox.plan, (size_t)size) || chdir("/") < 0) {
        (void)fputs("sallyport-launcher is started by the sallyportd of the same build; use 'sallyport run'\n", stderr);
        refuse(&sandbox, FAILURE_ENFORCEMENT, EPROTO, "restart the daemon after an upgrade", "reading the plan");
        sandbox_abandon(&sandbox);
    }
    prctl(PR_SET_NAME, "sallyport-launcher", 0, 0, 0);
    close(FD_PROGRAM);
    umask(022);
    if (relay_open(&relay) < 0) {
        sandbox.control = CONTROL_DESCRIPTORS;
        fail(&sandbox, REMEDY_HOST, "making the workload's pipes");
        sandbox_abandon(&sandbox);
    }
    controls_apply(&sandbox, STAGE_HOST);
    controls_measure(&sandbox);

    sandbox.control = CONTROL_NAMESPACES;
    if (sandbox.plan.spec.folder_count > 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        fail(&sandbox, REMEDY_HOST, "making a socket pair");
        sandbox_abandon(&sandbox);
    }
    pid_t supervisor = sandbox_fork(&sandbox, PROCESS_SUPERVISOR, sandbox.clone_flags, -1, &pidfd);
    if (supervisor < 0) {
        fail(&sandbox, errno == EAGAIN ? "raise the daemon's limit on processes" : namespaces_remedy(),
             "making the namespaces");
        sandbox_abandon(&sandbox);
    }
    if (supervisor == 0) {
        relay_close(&relay);
        fd_drop(&pair[0]);
        fd_drop(&sandbox.id_claim);
        sandbox.to_launcher = pair[1];
        supervisor_main(&sandbox);
    }
    fd_drop(&pair[1]);
    _exit(outlive(supervisor, pair[0]));
}
