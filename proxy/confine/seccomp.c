/* The calls that forwarding needs. None opens a file, starts a process, signals one or makes any socket but TCP. */
#include "proxy/confine/confine.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define LACKS(argument, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, 0)

// clang-format off
static const int plain_calls[] = {
    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(getsockopt),
    SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(read), SCMP_SYS(splice), SCMP_SYS(close),
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait),
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap),
    SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(getrandom), SCMP_SYS(getpid),
    SCMP_SYS(restart_syscall), SCMP_SYS(exit_group),
};
// clang-format on

static int allow_tcp(scmp_filter_ctx filter, scmp_datum_t family)
{
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_EQ, family),
                            SCMP_A1(SCMP_CMP_EQ, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK), SCMP_A2(SCMP_CMP_EQ, 0));
}

static int allow_option(scmp_filter_ctx filter, scmp_datum_t level, scmp_datum_t option)
{
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(setsockopt), 2, SCMP_A1(SCMP_CMP_EQ, level),
                            SCMP_A2(SCMP_CMP_EQ, option));
}

/* MSG_FASTOPEN would connect without asking Landlock, and so might a socket that TCP_ULP has turned into SMC. */
static bool add_rules(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < COUNT(plain_calls); i++)
        if (seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain_calls[i], 0) < 0)
            return false;
    return allow_tcp(filter, AF_INET) == 0 && allow_tcp(filter, AF_INET6) == 0 &&
           allow_option(filter, IPPROTO_TCP, TCP_NODELAY) == 0 &&
           allow_option(filter, IPPROTO_TCP, TCP_NOTSENT_LOWAT) == 0 &&
           allow_option(filter, SOL_SOCKET, SO_LINGER) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, SCMP_A1(SCMP_CMP_EQ, TIOCOUTQ)) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendto), 1, LACKS(3, MSG_FASTOPEN)) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendmsg), 1, LACKS(2, MSG_FASTOPEN)) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1, LACKS(2, PROT_EXEC)) == 0;
}

void confine_syscalls(bool with_tls)
{
    char *const nothing[] = { "", NULL };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));

    /* OpenSSL sets each of its parts up with pthread_once, which ends in a futex. */
    require(filter && add_rules(filter) &&
                (!with_tls || seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(futex), 0) == 0) &&
                seccomp_load(filter) == 0,
            "loading its syscall filter");
    seccomp_release(filter);

    /* Without the filter, the empty path gives ENOENT. */
    confirm(execve("", nothing, nothing + 1) < 0 && errno == ENOSYS, "can start programs");
    measured_text("exec", "ENOSYS");
    auto_fd int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    confirm(probe < 0 && errno == ENOSYS, "can make Unix sockets");
    measured_text("unix_sockets", "refused");
    /* Without the filter, EBADF. */
    confirm(setsockopt(-1, IPPROTO_TCP, TCP_ULP, "", 0) < 0 && errno == ENOSYS, "can change a socket's protocol");
    measured_text("tcp_ulp", "ENOSYS");
}
