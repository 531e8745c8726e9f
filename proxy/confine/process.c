/* Who the proxy is, how long it lives and how much it may take. */
#include "proxy/confine/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static void take_id(uid_t id)
{
    unsigned long capability = 0;

    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    require(errno == EINVAL, "emptying its bounding set");
    require(setgroups(0, NULL) == 0 && setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0, "taking its own uid");
    confirm(getuid() == id && geteuid() == id && getgid() == id && getegid() == id && getgroups(0, NULL) == 0,
            "has other ids than it should");
}

static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 };

    require(syscall(SYS_capset, &header, held) == 0 && syscall(SYS_capget, &header, held) == 0,
            "dropping capabilities");
    confirm(!held[0].permitted && !held[1].permitted, "holds capabilities");
    measured_number("capabilities", 0);
}

/* After the change of ids, which would clear it. */
static void die_with_daemon(void)
{
    int signal = 0;

    require(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0, "setting the parent-death signal");
    confirm(prctl(PR_GET_PDEATHSIG, &signal, 0, 0, 0) == 0 && signal == SIGKILL &&
                poll(&(struct pollfd){ .fd = FD_DAEMON, .events = POLLIN }, 1, 0) == 0,
            "would outlive the daemon");
    close(FD_DAEMON);
    measured_text("parent_death", "SIGKILL");
}

void confine_identity(const struct proxy_plan *plan)
{
    if (plan->id != 0)
        take_id(plan->id);
    confirm(geteuid() != 0, "runs as root");
    measured_number("host_uid", geteuid());
    measured_number("host_gid", getegid());
    drop_capabilities();
    require(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0,
            "setting no_new_privs");
    confirm(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1, "could gain privileges");
    measured_flag("no_new_privs", true);
    die_with_daemon();
}

void confine_resources(bool with_tls)
{
    const struct {
        const char *key;
        int resource;
        rlim_t most;
    } limits[] = {
        { "address_space_bytes", RLIMIT_AS, with_tls ? 512 * MIB : 192 * MIB },
        { "open_files", RLIMIT_NOFILE, 1024 },
        { "processes", RLIMIT_NPROC, 0 },
        { "file_bytes", RLIMIT_FSIZE, 0 },
        { "core_bytes", RLIMIT_CORE, 0 },
    };

    for (size_t i = 0; i < COUNT(limits); i++) {
        struct rlimit wanted = { limits[i].most, limits[i].most }, limit = { RLIM_INFINITY, RLIM_INFINITY };
        require(setrlimit(limits[i].resource, &wanted) == 0 && getrlimit(limits[i].resource, &limit) == 0,
                "setting its resource limits");
        confirm(limit.rlim_max == limits[i].most, "has other resource limits than it should");
        measured_number(limits[i].key, limit.rlim_max);
    }
}
