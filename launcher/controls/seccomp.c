/* A syscall allowlist for each process, from syscalls/, and the proof that Unix sockets cannot reach the host. */
#include "launcher/controls/control.h"

#include "launcher/syscalls/filter.h"
#include "launcher/syscalls/own_policies.h"
#include "launcher/syscalls/policy.h"
#include "proto/kernel/landlock.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

static const struct sockaddr_un canary = { .sun_family = AF_UNIX, .sun_path = CANARY_SOCKET };

/* Next to a host folder, Unix sockets are allowed where Landlock can be seen to guard the path, or else a shield. */
bool seccomp_has_canary_socket(const struct sandbox *sandbox)
{
    return sandbox_has_host_folders(sandbox) && sandbox->plan.spec.network != NETWORK_PORTS &&
           landlock_abi() >= ABI_UNIX_PATHS;
}

static int plant_socket(struct sandbox *sandbox)
{
    const struct sockaddr_un staged = { .sun_family = AF_UNIX, .sun_path = NEW_ROOT CANARY_SOCKET };

    if (!seccomp_has_canary_socket(sandbox))
        return 0;
    sandbox->canary_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(sandbox->canary_socket, (const void *)&staged, sizeof staged) < 0 || listen(sandbox->canary_socket, 1) < 0)
        return fail(sandbox, REMEDY_HOST, "binding the canary socket");
    return 0;
}

/* Returns what the kernel does: with NEW_LISTENER, a descriptor. */
static int load(struct sandbox *sandbox, const struct policy *policy, unsigned profile, unsigned flags)
{
    static struct filter filter;
    struct sock_fprog program;

    if (filter_compile(&filter, policy, profile, &program) < 0)
        return fail(sandbox, "use x86_64 or aarch64", "compiling the filter");
    int status = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    return status < 0 ? fail(sandbox, "use a kernel with CONFIG_SECCOMP_FILTER", "loading the filter") : status;
}

static int confine_launcher(struct sandbox *sandbox)
{
    return load(sandbox, &launcher_policy, 0, 0);
}

static int confine_supervisor(struct sandbox *sandbox)
{
    return load(sandbox, &supervisor_policy, sandbox->kind == KIND_SESSION ? PROFILE_SESSION : 0, 0);
}

static int confine_workload(struct sandbox *sandbox)
{
    unsigned profile = policy_profile(sandbox);

    sandbox->notifications = load(sandbox, &workload_policy, profile,
                                  SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (sandbox->notifications >= 0)
        return 0;
    /* A container may hold the one listener. Without ours, denied calls still fail and only go uncounted. */
    struct policy quiet = workload_policy;
    quiet.otherwise = ACTION_QUIET;
    return sandbox->failure.errnum == EBUSY ? load(sandbox, &quiet, profile & ~PROFILE_ASK_TRACEME, 0) : -1;
}

static int measure_unix_sockets(struct sandbox *sandbox)
{
    bool allowed = policy_profile(sandbox) & PROFILE_UNIX_SOCKETS;

    /* `root` has shown that the mount table is the plan, shields included. */
    if (allowed && !seccomp_has_canary_socket(sandbox))
        return note_text(sandbox, "unix_sockets", sandbox_has_host_folders(sandbox) ? "shielded" : "no_host_folder");

    auto_fd int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!allowed) {
        if (probe >= 0 || errno != EAFNOSUPPORT)
            return mismatch(sandbox, "a Unix socket can be made");
        return note_text(sandbox, "unix_sockets", "refused");
    }
    if (connect(probe, (const void *)&canary, sizeof canary) == 0 || errno != EACCES)
        return mismatch(sandbox, "a Unix socket bound outside the sandbox is not refused");
    return note_text(sandbox, "unix_sockets", "landlock");
}

/* In the host's network the filter has to close what Landlock's port rules leave open. */
static int measure_host_network(struct sandbox *sandbox)
{
    auto_fd int udp = socket(AF_INET, POLICY_PROBE_UDP, IPPROTO_UDP);
    if (udp >= 0 || errno != EAFNOSUPPORT)
        return mismatch(sandbox, "a UDP socket can be made in the host's network");
    note_text(sandbox, "udp_sockets", "refused");

    /* No such descriptor: the kernel says EBADF, unless the filter answers first. */
    bool refused = listen(-1, 0) < 0 && errno == EACCES;
    if (!refused && sandbox->plan.spec.bind.count == 0)
        return mismatch(sandbox, "listening is not refused, though no port is granted");
    return note_text(sandbox, "listen", refused ? "refused" : "allowed");
}

/* No such descriptors: the kernel says EBADF, unless the filter answers first. */
static int measure_splice(struct sandbox *sandbox)
{
    if (splice(-1, NULL, -1, NULL, 1, 0) >= 0 || errno != EINVAL)
        return mismatch(sandbox, "splice is not refused in a pair");
    return note_text(sandbox, "splice", "refused");
}

static int measure_filter(struct sandbox *sandbox)
{
    const char *name = process_names[sandbox->process];

    if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != SECCOMP_MODE_FILTER)
        return mismatch(sandbox, "no filter is loaded in the %s", name);
    /* With no flags it does nothing and cannot fail, except by our filter. */
    if (unshare(0) == 0 || errno != ENOSYS)
        return mismatch(sandbox, "a call outside the allowlist is not refused in the %s", name);
    return 0;
}

static int measure_own(struct sandbox *sandbox)
{
    return measure_filter(sandbox) < 0 ? -1 : note_text(sandbox, process_names[sandbox->process], "ENOSYS");
}

static int measure_workload(struct sandbox *sandbox)
{
    if (measure_filter(sandbox) < 0)
        return -1;
    note_text(sandbox, "mode", "filter");
    note_text(sandbox, "profile", sandbox->plan.spec.debug_syscalls ? "debug" : "default");
    note_text(sandbox, "unlisted_call", "ENOSYS");
    if (sandbox->plan.spec.network == NETWORK_PORTS && measure_host_network(sandbox) < 0)
        return -1;
    if (sandbox->plan.is_paired && measure_splice(sandbox) < 0)
        return -1;
    return measure_unix_sockets(sandbox);
}

const struct control control_seccomp = {
    .id = CONTROL_SECCOMP,
    .apply = { [STAGE_DROP] = confine_launcher,
               [STAGE_BUILD] = plant_socket,
               [STAGE_CONFINE] = confine_workload,
               [STAGE_PARK] = confine_supervisor },
    .measure = { measure_own, measure_own, measure_workload },
};
