/*
 * A network namespace with only a loopback, on which mode `proxy` has sockets for the proxy outside.
 * Mode `ports` shares the host's namespace, and Landlock and seccomp narrow it.
 */
#include "launcher/controls/control.h"

#include "launcher/controls/interfaces.h"
#include "launcher/controls/proxy_network.h"
#include "launcher/controls/used_network.h"
#include "launcher/mounts/own_files.h"
#include "proto/kernel/kernel_file.h"
#include "proto/messages/proxy.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Making and freeing one is the dearest step of a run. Nothing in the new sandbox has a capability over the old one. */
static int reuse(struct sandbox *sandbox)
{
    auto_fd int used = fd_release(&sandbox->given.used_network);

    sandbox->reuses_network = used >= 0 && setns(used, CLONE_NEWNET) == 0 && !used_network_trace(0);
    return 0;
}

/* The workload makes it, the slowest step of a launch, while the supervisor mounts. */
static int make(struct sandbox *sandbox)
{
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };

    if (sandbox->plan.spec.network == NETWORK_PORTS || sandbox->reuses_network)
        return 0;
    if (unshare(CLONE_NEWNET) < 0)
        return fail(sandbox, "raise the sysctl user.max_net_namespaces", "making the network namespace");
    auto_fd int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (handle < 0 || ioctl(handle, SIOCSIFFLAGS, &loopback) < 0)
        return fail(sandbox, namespaces_remedy(), "bringing up the loopback");
    return 0;
}

static int prepare_trust(struct sandbox *sandbox)
{
    return sandbox->plan.spec.has_secrets ? own_files_for_trust(sandbox) : 0;
}

/* The newer versions report from a timer that outlives the socket, and so would send a packet in a later run. */
static int use_old_multicast(struct sandbox *sandbox)
{
    if (kernel_file_write(AT_FDCWD, "/proc/sys/net/ipv4/conf/lo/force_igmp_version", "2") < 0 ||
        (kernel_file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/lo/force_mld_version", "1") < 0 && errno != ENOENT))
        return fail(sandbox, REMEDY_HOST, "choosing the loopback's multicast protocols");
    return 0;
}

/* /proc/1/net would show the workload whichever network the supervisor is in. */
static int join(struct sandbox *sandbox)
{
    if (sandbox->plan.spec.network == NETWORK_PORTS || sandbox->reuses_network)
        return 0;
    if (setns(sandbox->workload, CLONE_NEWNET) < 0)
        return fail(sandbox, REMEDY_HOST, "joining the workload's network namespace");
    interfaces_preopen(sandbox);
    if (sandbox->plan.leaves_network)
        return use_old_multicast(sandbox);
    if (sandbox->plan.spec.network != NETWORK_PROXY)
        return 0;
    return proxy_routes_add(sandbox) < 0 ? -1 : proxy_sockets_make(sandbox);
}

static int measure_proxy_socket(struct sandbox *sandbox)
{
    struct sockaddr_in address = { AF_INET, htons(PROXY_PORT), { htonl(INADDR_LOOPBACK) } };

    auto_fd int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(probe, (void *)&address, sizeof address) < 0)
        return fail(sandbox, REMEDY_HOST, "connecting to the proxy's socket");
    note_text(sandbox, "mode", "proxy");
    return note_number(sandbox, "proxy_port", PROXY_PORT);
}

static int measure_interfaces(struct sandbox *sandbox)
{
    /* Such a supervisor has the namespace that another process measures, and can no longer make a socket to ask. */
    bool inherited =
        sandbox->process == PROCESS_SUPERVISOR && (sandbox->kind == KIND_COMMAND || sandbox->reuses_network);

    return sandbox->plan.spec.network == NETWORK_PORTS || inherited ? 0 : interfaces_check(sandbox);
}

/* Ours are the two ends of the channel to the supervisor, and perhaps the canary. */
static int measure_reuse(struct sandbox *sandbox)
{
    const char *trace = used_network_trace(2 + seccomp_has_canary_socket(sandbox));

    return trace ? mismatch(sandbox, "the namespace holds an earlier run's traces, in /proc/net/%s", trace)
                 : note_flag(sandbox, "reused_untouched", true);
}

static int measure(struct sandbox *sandbox)
{
    if (sandbox->plan.spec.network == NETWORK_PORTS)
        return note_text(sandbox, "mode", "ports");
    if ((sandbox->reuses_network && measure_reuse(sandbox) < 0) || measure_interfaces(sandbox) < 0)
        return -1;
    note_text(sandbox, "interfaces", "lo");
    return sandbox->plan.spec.network == NETWORK_PROXY ? measure_proxy_socket(sandbox)
                                                       : note_text(sandbox, "mode", "none");
}

static void preopen_files(const struct sandbox *sandbox)
{
    if (sandbox->plan.spec.network != NETWORK_PORTS)
        interfaces_preopen(sandbox);
}

const struct control control_network = {
    .id = CONTROL_NETWORK,
    .apply = { [STAGE_HOST] = reuse, [STAGE_SEAL] = prepare_trust, [STAGE_ENTER] = make, [STAGE_PARK] = join },
    .preopen_files = preopen_files,
    .measure = { [PROCESS_SUPERVISOR] = measure_interfaces, [PROCESS_WORKLOAD] = measure },
};
