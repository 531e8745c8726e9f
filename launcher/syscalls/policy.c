#include "launcher/syscalls/policy.h"

#include "launcher/syscalls/allowlist.h"
#include "launcher/syscalls/notation.h"
#include "proto/kernel/landlock.h"

#include <fcntl.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>

// clang-format off
#define NEW_NAMESPACES (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)
#define OF_TYPE(type) MASKED(1, 0xf, type)
#define SET_ID(argument) HAS(argument, S_ISUID | S_ISGID)
#define CREATES(argument) HAS(argument, O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define SPARE_SUPERVISOR(call, argument) { call, ALWAYS, DENY(EPERM, HINT_NONE), { IS(argument, 1) } }
#define NO_SET_ID(call, ...) { call, PROFILE_WRITES_HOST, DENY(EPERM, HINT_SETUID), { __VA_ARGS__ } }
#define NO_DEVICE(call, argument) { call, ALWAYS, DENY(EPERM, HINT_NONE), { HAS(argument, S_IFCHR) } }
#define NO_FAST_OPEN(call, argument) { call, PROFILE_HOST_NETWORK, DENY(EOPNOTSUPP, HINT_NONE), { HAS(argument, MSG_FASTOPEN) } }
#define BIND_SIZE(type) { SYS_bind, PROFILE_HOST_NETWORK, ALLOW, { IS(2, sizeof(type)) } }
#define DEBUG_ONLY(call) { call, PROFILE_DEBUG, ALLOW }, { call, ALWAYS, DENY(ENOSYS, HINT_DEBUG) }
#define PROBE(call) { call, ALWAYS, QUIET(ENOSYS) }
#define PRIVILEGED(call) { call, ALWAYS, DENY(EPERM, HINT_NONE) }
#define OWN_ID(call, argument) { call, ALWAYS, QUIET(EPERM), { OTHER_ID(argument, SANDBOX_ID) } }
#define PRETEND(call) { call, PROFILE_ROOT, QUIET(0) }
#define NO_SPLICE(call) { call, PROFILE_PAIRED, QUIET(EINVAL) }
#define IP_SOCKETS(family) \
    { SYS_socket, ALWAYS, ALLOW, { IS(0, family), OF_TYPE(SOCK_STREAM), IS(2, 0) } }, \
    { SYS_socket, ALWAYS, ALLOW, { IS(0, family), OF_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP) } }, \
    { SYS_socket, PROFILE_OWN_NETWORK, ALLOW, { IS(0, family), OF_TYPE(SOCK_DGRAM), IS(2, 0) } }, \
    { SYS_socket, PROFILE_OWN_NETWORK, ALLOW, { IS(0, family), OF_TYPE(SOCK_DGRAM), IS(2, IPPROTO_UDP) } }
#define OTHER_IP_SOCKETS(family, icmp) \
    { SYS_socket, PROFILE_HOST_NETWORK, DENY(EAFNOSUPPORT, HINT_NETWORK), { IS(0, family), OF_TYPE(SOCK_DGRAM) } }, \
    { SYS_socket, ALWAYS, DENY(EACCES, HINT_NONE), { IS(0, family), OF_TYPE(SOCK_DGRAM), IS(2, icmp) } }, \
    { SYS_socket, ALWAYS, DENY(EPERM, HINT_NONE), { IS(0, family), OF_TYPE(SOCK_RAW) } }

static const struct rule rules[] = {
    /* clone3 hides its flags from seccomp; libc falls back to clone. unshare(0) is the control's own probe. */
    { SYS_clone, ALWAYS, DENY(EPERM, HINT_NONE), { HAS(0, NEW_NAMESPACES) } },
    PROBE(SYS_clone3),
    { SYS_unshare, ALWAYS, QUIET(ENOSYS), { IS(0, 0) } },
    { SYS_unshare, ALWAYS, DENY(EPERM, HINT_NONE), { HAS(0, NEW_NAMESPACES | CLONE_NEWTIME) } },

    /* Root has one id and no capability. Installers stop if these fail, so they succeed and change nothing. */
    PRETEND(SYS_setuid), PRETEND(SYS_setreuid), PRETEND(SYS_setresuid), PRETEND(SYS_setgid), PRETEND(SYS_setregid),
    PRETEND(SYS_setresgid), PRETEND(SYS_setgroups), PRETEND(SYS_capset), PRETEND(SYS_fchown), PRETEND(SYS_fchownat),
#ifdef __x86_64__
    PRETEND(SYS_chown), PRETEND(SYS_lchown),
#endif

    /* An ordinary user is refused these outside too, and programs are written for that error. */
    PRIVILEGED(SYS_setgroups), PRIVILEGED(SYS_sethostname), PRIVILEGED(SYS_setdomainname), PRIVILEGED(SYS_setns),
    PRIVILEGED(SYS_clock_settime), PRIVILEGED(SYS_settimeofday), PRIVILEGED(SYS_adjtimex), PRIVILEGED(SYS_clock_adjtime),
    PRIVILEGED(SYS_mount), PRIVILEGED(SYS_umount2), PRIVILEGED(SYS_pivot_root), PRIVILEGED(SYS_chroot),
    PRIVILEGED(SYS_fsopen), PRIVILEGED(SYS_fsconfig), PRIVILEGED(SYS_fsmount), PRIVILEGED(SYS_fspick),
    PRIVILEGED(SYS_open_tree), PRIVILEGED(SYS_open_tree_attr), PRIVILEGED(SYS_move_mount), PRIVILEGED(SYS_mount_setattr),
    PRIVILEGED(SYS_swapon), PRIVILEGED(SYS_swapoff), PRIVILEGED(SYS_quotactl), PRIVILEGED(SYS_quotactl_fd),
    PRIVILEGED(SYS_open_by_handle_at), PRIVILEGED(SYS_fanotify_init), PRIVILEGED(SYS_acct), PRIVILEGED(SYS_vhangup),
    PRIVILEGED(SYS_reboot), PRIVILEGED(SYS_kexec_load), PRIVILEGED(SYS_kexec_file_load), PRIVILEGED(SYS_syslog),
    PRIVILEGED(SYS_init_module), PRIVILEGED(SYS_finit_module), PRIVILEGED(SYS_delete_module), PRIVILEGED(SYS_bpf),
    PRIVILEGED(SYS_userfaultfd),

    /* The kernel would say EINVAL, since no other id is mapped. In this order the calls share their instructions. */
    OWN_ID(SYS_setuid, 0), OWN_ID(SYS_setreuid, 1), OWN_ID(SYS_setreuid, 0),
    OWN_ID(SYS_setgid, 0), OWN_ID(SYS_setregid, 1), OWN_ID(SYS_setregid, 0),
    OWN_ID(SYS_setresuid, 2), OWN_ID(SYS_setresuid, 1), OWN_ID(SYS_setresuid, 0),
    OWN_ID(SYS_setresgid, 2), OWN_ID(SYS_setresgid, 1), OWN_ID(SYS_setresgid, 0),
    OWN_ID(SYS_fchown, 1), OWN_ID(SYS_fchown, 2), OWN_ID(SYS_fchownat, 3), OWN_ID(SYS_fchownat, 2),

    /* Programs that spread their threads stop if this fails, so it succeeds and changes nothing. */
    { SYS_sched_setaffinity, PROFILE_KEEPS_CPUS, QUIET(0) },

    /* Splicing from an idle socket holds a pipe's lock, and the other of a pair then cannot even be killed. EINVAL is
     * what a file that cannot splice gives, so callers go on to read and write. */
    NO_SPLICE(SYS_splice), NO_SPLICE(SYS_sendfile), NO_SPLICE(SYS_tee), NO_SPLICE(SYS_vmsplice),

    /* Libraries try these and do without. */
    PROBE(SYS_io_uring_setup), PROBE(SYS_name_to_handle_at), PROBE(SYS_statmount), PROBE(SYS_listmount),

    /* The supervisor is pid 1 and has the workload's uid. Landlock guards it from tracing. */
    SPARE_SUPERVISOR(SYS_kill, 0), SPARE_SUPERVISOR(SYS_tkill, 0), SPARE_SUPERVISOR(SYS_tgkill, 0),
    SPARE_SUPERVISOR(SYS_rt_sigqueueinfo, 0), SPARE_SUPERVISOR(SYS_rt_tgsigqueueinfo, 0),
    SPARE_SUPERVISOR(SYS_pidfd_open, 0), SPARE_SUPERVISOR(SYS_prlimit64, 0),
    SPARE_SUPERVISOR(SYS_sched_setaffinity, 0), SPARE_SUPERVISOR(SYS_sched_setparam, 0),
    SPARE_SUPERVISOR(SYS_sched_setscheduler, 0), SPARE_SUPERVISOR(SYS_sched_setattr, 0),
    SPARE_SUPERVISOR(SYS_setpriority, 1), SPARE_SUPERVISOR(SYS_ioprio_set, 1),
    { SYS_setpriority, ALWAYS, DENY(EPERM, HINT_NONE), { IS(0, PRIO_USER) } },
    { SYS_ioprio_set, ALWAYS, DENY(EPERM, HINT_NONE), { IS(0, IOPRIO_WHO_USER) } },

    /* A listener of the workload's own could let through the calls that ours is told of. */
    { SYS_seccomp, ALWAYS, DENY(EINVAL, HINT_NONE), { HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) } },

    { SYS_ioctl, ALWAYS, DENY(EPERM, HINT_NONE), { IS(1, TIOCSTI) } },
    { SYS_ioctl, ALWAYS, DENY(EPERM, HINT_NONE), { IS(1, TIOCLINUX) } },
    { SYS_ioctl, ALWAYS, DENY(EPERM, HINT_NONE), { IS(1, TIOCSETD) } }, /* would load line disciplines */

    /* Sanitizers and debuggers turn address randomization off for themselves; all ones only asks. */
    { SYS_personality, ALWAYS, ALLOW, { IS(0, UINT32_MAX) } },
    { SYS_personality, ALWAYS, DENY(EPERM, HINT_NONE), { HAS(0, ~(uint32_t)(ADDR_NO_RANDOMIZE | PER_LINUX32 | UNAME26)) } },

    { SYS_ptrace, PROFILE_DEBUG | PROFILE_ASK_TRACEME, ASK, { IS(0, PTRACE_TRACEME) } },
    DEBUG_ONLY(SYS_ptrace), DEBUG_ONLY(SYS_process_vm_readv), DEBUG_ONLY(SYS_process_vm_writev), DEBUG_ONLY(SYS_kcmp),

    /* A whiteout is a device node that needs no privilege. S_IFBLK has S_IFCHR's bit. */
    { SYS_mknodat, PROFILE_WRITES_LAYERS, ALLOW, { MASKED(2, ~0777U, S_IFCHR), IS(3, 0) } },
    { SYS_mknodat, PROFILE_IMAGE_ROOT, ALLOW, { IS(2, S_IFBLK), IS(3, 0) } }, /* Landlock's probe; it cannot succeed */
    NO_DEVICE(SYS_mknodat, 2),
    { SYS_renameat2, ALWAYS, DENY(EPERM, HINT_NONE), { HAS(4, RENAME_WHITEOUT) } },

    /* nosuid does not stop these bits from being set, and the host would honour them. openat2 hides its mode. */
    NO_SET_ID(SYS_fchmod, SET_ID(1)), NO_SET_ID(SYS_fchmodat, SET_ID(2)), NO_SET_ID(SYS_fchmodat2, SET_ID(2)),
    NO_SET_ID(SYS_mknodat, SET_ID(2)), NO_SET_ID(SYS_openat, CREATES(2), SET_ID(3)),
    { SYS_openat2, PROFILE_WRITES_HOST, QUIET(ENOSYS) },
#ifdef __x86_64__
    PRIVILEGED(SYS_iopl), PRIVILEGED(SYS_ioperm),
    OWN_ID(SYS_chown, 1), OWN_ID(SYS_chown, 2), OWN_ID(SYS_lchown, 1), OWN_ID(SYS_lchown, 2),
    NO_DEVICE(SYS_mknod, 1),
    NO_SET_ID(SYS_chmod, SET_ID(1)), NO_SET_ID(SYS_creat, SET_ID(1)), NO_SET_ID(SYS_mknod, SET_ID(1)),
    NO_SET_ID(SYS_open, CREATES(1), SET_ID(2)),
#endif

    /* In the host's network only plain TCP is left, since that is all that Landlock's port rules cover. */
    { SYS_socket, PROFILE_HOST_NETWORK, QUIET(EAFNOSUPPORT), { IS(0, AF_INET), IS(1, POLICY_PROBE_UDP), IS(2, IPPROTO_UDP) } },
    IP_SOCKETS(AF_INET), IP_SOCKETS(AF_INET6),
    /* It lists interfaces. Changing them, or writing to another process, takes a capability in the network's namespace. */
    { SYS_socket, ALWAYS, ALLOW, { IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE) } },
    { SYS_socket, PROFILE_UNIX_SOCKETS, ALLOW, { IS(0, AF_UNIX) } },
    { SYS_socket, ALWAYS, QUIET(EAFNOSUPPORT), { IS(0, AF_UNIX), IS(1, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK) } }, /* nscd */
    { SYS_socket, ALWAYS, QUIET(EPROTONOSUPPORT), { IS(2, IPPROTO_MPTCP) } }, /* Go tries it before it listens */
    /* Counted refusals cost the filter nothing when they come last. */
    OTHER_IP_SOCKETS(AF_INET, IPPROTO_ICMP), OTHER_IP_SOCKETS(AF_INET6, IPPROTO_ICMPV6),
    { SYS_socket, ALWAYS, DENY(EPERM, HINT_NONE), { IS(0, AF_PACKET) } },
    { SYS_socket, ALWAYS, DENY(EAFNOSUPPORT, HINT_UNIX_SOCKET), { IS(0, AF_UNIX) } },
    { SYS_socket, ALWAYS, DENY(EAFNOSUPPORT, HINT_NONE) },
    NO_FAST_OPEN(SYS_sendto, 3), NO_FAST_OPEN(SYS_sendmsg, 2), NO_FAST_OPEN(SYS_sendmmsg, 3),
    { SYS_listen, PROFILE_NO_LISTEN, QUIET(EACCES), { IS(0, UINT32_MAX) } }, /* the control's own probe */
    { SYS_listen, PROFILE_NO_LISTEN, DENY(EACCES, HINT_LISTEN) },

    /* The upper-layer protocol "smc" turns a TCP socket into one of another family, which Landlock need not cover. */
    { SYS_setsockopt, PROFILE_HOST_NETWORK, DENY(ENOPROTOOPT, HINT_NONE), { IS(1, IPPROTO_TCP), IS(2, TCP_ULP) } },

    /* One end of a socket pair could take an abstract name of the host's. Only the address's size can be seen here. */
    BIND_SIZE(struct sockaddr_in), BIND_SIZE(struct sockaddr_in6), BIND_SIZE(struct sockaddr_storage),
    BIND_SIZE(struct sockaddr_nl),
    { SYS_bind, PROFILE_HOST_NETWORK, DENY(EACCES, HINT_UNIX_SOCKET) },

    /* A datagram pair can send to any path; a connected pair only to its other end. */
    { SYS_socketpair, PROFILE_UNIX_SOCKETS, ALLOW, { IS(0, AF_UNIX) } },
    { SYS_socketpair, ALWAYS, ALLOW, { IS(0, AF_UNIX), OF_TYPE(SOCK_STREAM) } },
    { SYS_socketpair, ALWAYS, ALLOW, { IS(0, AF_UNIX), OF_TYPE(SOCK_SEQPACKET) } },
    { SYS_socketpair, ALWAYS, DENY(EAFNOSUPPORT, HINT_UNIX_SOCKET), { IS(0, AF_UNIX) } },
    { SYS_socketpair, ALWAYS, DENY(EAFNOSUPPORT, HINT_NONE) },
};
// clang-format on

const struct policy workload_policy = { rules, COUNT(rules), allowlist, ACTION_DENY };

unsigned policy_profile(const struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    unsigned profile = (spec->debug_syscalls ? PROFILE_DEBUG | PROFILE_ASK_TRACEME : 0) |
                       (spec_folder(spec, FOLDER_WRITE) ? PROFILE_WRITES_HOST : 0) |
                       (spec_is_root(spec) ? PROFILE_ROOT : 0) | (spec_has_image_root(spec) ? PROFILE_IMAGE_ROOT : 0) |
                       (spec->keeps_cpus ? PROFILE_KEEPS_CPUS : 0) | (sandbox->plan.is_paired ? PROFILE_PAIRED : 0) |
                       (spec->stored.draft != 0 ? PROFILE_WRITES_HOST | PROFILE_WRITES_LAYERS : 0);

    if (spec->network == NETWORK_PORTS)
        return profile | PROFILE_HOST_NETWORK | (spec->bind.count == 0 ? PROFILE_NO_LISTEN : 0);
    /* A read-only mount does not stop connect() to a socket on it. */
    if (!layout_exposes_sockets(&sandbox->layout) || landlock_abi() >= ABI_UNIX_PATHS)
        profile |= PROFILE_UNIX_SOCKETS;
    return profile | PROFILE_OWN_NETWORK;
}

static bool rule_matches(const struct rule *rule, const uint64_t arguments[6])
{
    for (size_t i = 0; i < COUNT(rule->tests) && rule->tests[i].kind != TEST_NONE; i++) {
        const struct test *test = &rule->tests[i];
        uint32_t bits = (uint32_t)arguments[test->argument] & test->mask;
        if (test->kind == TEST_OTHER_ID ? bits == test->value || bits == UINT32_MAX
            : test->kind == TEST_EQUALS ? bits != test->value
                                        : bits == 0)
            return false;
    }
    return true;
}

const struct rule *policy_explain(unsigned profile, int syscall, const uint64_t arguments[6])
{
    static const struct rule unlisted = { 0, ALWAYS, DENY(ENOSYS, HINT_NONE) };

    for (size_t i = 0; i < COUNT(rules); i++) {
        const struct rule *rule = &rules[i];
        if (rule->syscall == syscall && rule_holds_in(rule, profile) && rule_matches(rule, arguments))
            return rule->action == ACTION_ALLOW ? &unlisted : rule;
    }
    return &unlisted;
}
