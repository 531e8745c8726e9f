#include "launcher/syscalls/own_policies.h"

#include "launcher/syscalls/allowlist.h"
#include "launcher/syscalls/notation.h"
#include "launcher/syscalls/policy.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// clang-format off
/* The calls behind libc's access() and poll(). */
#ifdef __x86_64__
#define ACCESS_AND_POLL SYS_access, SYS_faccessat, SYS_poll, SYS_ppoll
#else
#define ACCESS_AND_POLL SYS_faccessat, SYS_ppoll
#endif

#define ONLY(call, argument, value) { call, ALWAYS, ALLOW, { IS(argument, value) } }
#define IN_SESSION(call, ...) { call, PROFILE_SESSION, ALLOW, { __VA_ARGS__ } }

/* Both measure themselves, talk on their channels, and wait for their children. An id of -1 only asks. */
#define COMMON_RULES \
    ONLY(SYS_prctl, 0, PR_GET_DUMPABLE), ONLY(SYS_prctl, 0, PR_GET_NO_NEW_PRIVS), ONLY(SYS_prctl, 0, PR_GET_PDEATHSIG), \
    ONLY(SYS_prctl, 0, PR_GET_SECCOMP), ONLY(SYS_setfsuid, 0, UINT32_MAX), ONLY(SYS_setfsgid, 0, UINT32_MAX)
#define COMMON_CALLS \
    SYS_getresuid, SYS_getresgid, SYS_capget, SYS_capset, SYS_openat, SYS_openat2, SYS_fstat, SYS_newfstatat, \
    ACCESS_AND_POLL, SYS_read, SYS_write, SYS_close, SYS_sendmsg, SYS_recvmsg, SYS_wait4, SYS_restart_syscall, \
    SYS_exit_group

static const struct rule launcher_rules[] = {
    COMMON_RULES,
    ONLY(SYS_fcntl, 1, F_DUPFD_CLOEXEC), ONLY(SYS_fcntl, 1, F_GETPIPE_SZ), ONLY(SYS_fcntl, 1, F_SETPIPE_SZ),
};

static const uint16_t launcher_calls[] = { COMMON_CALLS, SYS_getgroups, SYS_faccessat2, SYS_clock_gettime, ALLOWLIST_END };

static const struct rule supervisor_rules[] = {
    COMMON_RULES,
    /* Sizing the scratch space, after which it has no capability to mount with */
    ONLY(SYS_mount, 3, MS_REMOUNT | MS_NOSUID | MS_NODEV),
    /* Asking whether an interface is down */
    ONLY(SYS_ioctl, 1, SIOCGIFFLAGS),
    /* Watching the workload */
    ONLY(SYS_ioctl, 1, (uint32_t)SECCOMP_IOCTL_NOTIF_RECV), ONLY(SYS_ioctl, 1, (uint32_t)SECCOMP_IOCTL_NOTIF_SEND),
    ONLY(SYS_kill, 1, SIGKILL),
    /* fdopendir and malloc */
    ONLY(SYS_fcntl, 1, F_GETFL), ONLY(SYS_fcntl, 1, F_SETFD), ONLY(SYS_mmap, 2, PROT_READ | PROT_WRITE),
    /* In a session, each command's supervisor and relay are forked from it, and it passes signals on. */
    IN_SESSION(SYS_clone, IS(0, SIGCHLD)), IN_SESSION(SYS_prctl, IS(0, PR_SET_PDEATHSIG)), IN_SESSION(SYS_kill),
    IN_SESSION(SYS_socketpair, IS(0, AF_UNIX), IS(1, SOCK_SEQPACKET | SOCK_CLOEXEC)), IN_SESSION(SYS_pipe2),
    IN_SESSION(SYS_dup3), IN_SESSION(SYS_close_range), IN_SESSION(SYS_pidfd_open), IN_SESSION(SYS_timerfd_create),
    IN_SESSION(SYS_getppid), IN_SESSION(SYS_ioctl, IS(1, FIONREAD)), IN_SESSION(SYS_fcntl, IS(1, F_SETFL)),
    IN_SESSION(SYS_fcntl, IS(1, F_GETPIPE_SZ)), IN_SESSION(SYS_fcntl, IS(1, F_SETPIPE_SZ)),
    /* A snapshot makes readable, for a moment, what its owner cannot read. */
    IN_SESSION(SYS_fchmodat2, MASKED(2, S_ISUID | S_ISGID, 0), IS(3, AT_EMPTY_PATH)),
};

static const uint16_t supervisor_calls[] = {
    COMMON_CALLS, SYS_landlock_restrict_self,
    /* Time and usage */
    SYS_getpid, SYS_clock_gettime, SYS_clock_nanosleep, SYS_timerfd_settime, SYS_timerfd_gettime, SYS_getrusage,
    SYS_pread64, SYS_statfs, SYS_fstatfs,
    /* Walking trees. qsort asks how much memory there is. */
    SYS_getdents64, SYS_readlinkat, SYS_fgetxattr, SYS_brk, SYS_munmap, SYS_mremap, SYS_sysinfo,
    ALLOWLIST_END
};

static const uint16_t sweeper_calls[] = {
    SYS_recvmsg, SYS_sendmsg, SYS_ppoll, SYS_flock, SYS_fstat, SYS_newfstatat, SYS_fchmod, SYS_close, SYS_restart_syscall,
    SYS_exit_group, ALLOWLIST_END
};
static const struct rule sweeper_rules[] = { ONLY(SYS_unlinkat, 2, AT_REMOVEDIR) };
// clang-format on

const struct policy launcher_policy = { launcher_rules, COUNT(launcher_rules), launcher_calls, ACTION_QUIET };
const struct policy supervisor_policy = { supervisor_rules, COUNT(supervisor_rules), supervisor_calls, ACTION_QUIET };
const struct policy sweeper_policy = { sweeper_rules, COUNT(sweeper_rules), sweeper_calls, ACTION_QUIET };
