/* A network namespace with only a loopback. Mode `ports` shares the host's, and Landlock and seccomp narrow it. */
#include "launcher/control.h"

#include "proto/kernel_file.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static int apply(struct sandbox *sandbox)
{
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };

    if (sandbox->plan.shape.network == NETWORK_PORTS)
        return 0;
    if (unshare(CLONE_NEWNET) < 0)
        return fail(sandbox, "raise the sysctl user.max_net_namespaces", "making the network namespace");
    auto_fd int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (handle < 0 || ioctl(handle, SIOCSIFFLAGS, &loopback) < 0)
        return fail(sandbox, namespaces_remedy(), "bringing up the loopback");
    return 0;
}

static int measure(struct sandbox *sandbox)
{
    char devices[4096];

    if (sandbox->plan.shape.network == NETWORK_PORTS)
        return note_text(sandbox, "mode", "ports");
    if (kernel_file_read(AT_FDCWD, "/proc/self/net/dev", devices, sizeof devices) < 0)
        return fail(sandbox, REMEDY_HOST, "listing the interfaces");
    /* Each interface's line has one colon, and the headings none. */
    const char *loopback = strstr(devices, " lo:");
    if (!loopback || strchr(devices, ':') != strrchr(devices, ':'))
        return refuse(sandbox, FAILURE_ENFORCEMENT, 0,
                      "if tunnel modules are loaded, set the sysctl net.core.fb_tunnels_only_for_init_net to 1",
                      "the interfaces are not exactly lo");
    note_text(sandbox, "mode", "none");
    return note_text(sandbox, "interfaces", "lo");
}

const struct control control_network = {
    .id = CONTROL_NETWORK,
    .apply = { [STAGE_INIT] = apply },
    .measure = { [PROCESS_WORKLOAD] = measure },
};
