#include "launcher/guards/sweeper.h"

#include "launcher/syscalls/filter.h"
#include "launcher/syscalls/own_policies.h"
#include "proto/kernel/privilege.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define PLACEHOLDERS_MAX 256
#define HOLD_ATTEMPTS 200
#define HOLD_PAUSE_US 1000

enum { PARENT, OWN };

struct placeholder {
    char name[NAME_MAX + 1];
    struct passed_fds fds;
};

/* One that has been given contents stays, as an ordinary folder. The task may have closed the one above. */
static void take_away(const struct placeholder *placeholder)
{
    int parent = placeholder->fds.fds[PARENT], own = placeholder->fds.fds[OWN];
    struct stat seen, above;

    if (flock(own, LOCK_EX | LOCK_NB) < 0 || fstat(own, &seen) < 0 || seen.st_nlink == 0 || fstat(parent, &above) < 0)
        return;
    bool is_closed = (above.st_mode & S_IRWXU) != S_IRWXU && fchmod(parent, above.st_mode | S_IRWXU) == 0;
    if (unlinkat(parent, placeholder->name, AT_REMOVEDIR) < 0 && is_placeholder(seen.st_mode))
        fchmod(own, (seen.st_mode & S_ISGID) | 0755);
    if (is_closed)
        fchmod(parent, above.st_mode);
}

/* Everything that it is told comes before the sandbox has a task. */
static _Noreturn void sweep(int channel)
{
    static struct placeholder held[PLACEHOLDERS_MAX];
    struct passed_fds supervisor;
    size_t count = 0;
    uint32_t type;

    if (channel_receive(channel, &type, sizeof type, &supervisor, 0) <= 0 ||
        channel_send_type(channel, MESSAGE_CONFINED) < 0)
        _exit(EXIT_FAILURE);
    while (count < COUNT(held) && channel_receive(channel, held[count].name, NAME_MAX, &held[count].fds, 0) > 0)
        count++;
    TEMP_FAILURE_RETRY(ppoll(&(struct pollfd){ supervisor.fds[0], POLLIN }, 1, NULL, NULL));
    while (count-- > 0) {
        take_away(&held[count]);
        passed_fds_close(&held[count].fds);
    }
    _exit(EXIT_SUCCESS);
}

/* It leaves the launcher's group, which the monitor kills, and ignores the signal by which a service is stopped. */
static bool confine(const struct sandbox *sandbox, int channel)
{
    static struct filter filter;
    struct sock_fprog program;

    return dup2(channel, STDIN_FILENO) == STDIN_FILENO && close_range(STDIN_FILENO + 1, ~0U, 0) == 0 && setsid() >= 0 &&
           signal(SIGTERM, SIG_IGN) != SIG_ERR && prctl(PR_SET_NAME, "sallyport-sweep", 0, 0, 0) == 0 &&
           (!sandbox_is_privileged(sandbox) || privilege_become(sandbox->plan.host_id) == 0) &&
           privilege_drop_capabilities() == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           filter_compile(&filter, &sweeper_policy, 0, &program) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
}

void sweeper_start(struct sandbox *sandbox)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        sandbox_abandon_at(sandbox, REMEDY_HOST, "making a socket pair");
    pid_t child = fork();
    if (child == 0 && confine(sandbox, pair[1]))
        sweep(STDIN_FILENO);
    if (child == 0)
        _exit(EXIT_FAILURE);
    if (child < 0 || (sandbox->sweeper = (int)syscall(SYS_pidfd_open, child, 0)) < 0)
        sandbox_abandon_at(sandbox, "raise the daemon's limit on processes", "forking the sweeper");
    close(pair[1]);
    sandbox->sweeper_channel = pair[0];
}

int sweeper_greet(const struct sandbox *sandbox)
{
    auto_fd int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    uint32_t type = MESSAGE_PARKED;

    if (channel_send(sandbox->sweeper_channel, &type, sizeof type, &(struct passed_fds){ 1, { self } }) < 0)
        return -1;
    errno = ESRCH;
    return channel_receive(sandbox->sweeper_channel, &type, sizeof type, NULL, 0) > 0 ? 0 : -1;
}

static int hand_over(struct sandbox *sandbox, int parent, const char *name, int own)
{
    auto_fd int above = openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (above < 0)
        return -1;
    /* In an overlay alone, nothing reaches the host. */
    return sandbox->sweeper_channel < 0
               ? 0
               : channel_send(sandbox->sweeper_channel, name, strlen(name), &(struct passed_fds){ 2, { above, own } });
}

/* Another sandbox's sweeper may be removing it just now. */
int sweeper_hold(struct sandbox *sandbox, int parent, const char *name)
{
    static struct inode_id held[PLACEHOLDERS_MAX];
    struct stat seen;

    for (int attempt = 0; attempt < HOLD_ATTEMPTS; attempt++, usleep(HOLD_PAUSE_US)) {
        errno = EMFILE;
        if (sandbox->placeholders == PLACEHOLDERS_MAX ||
            (mkdirat(parent, name, PLACEHOLDER_MODE) < 0 && errno != EEXIST))
            return -1;
        auto_fd int own = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (own < 0 || flock(own, LOCK_SH | LOCK_NB) < 0 || fstat(own, &seen) < 0 || seen.st_nlink == 0)
            continue;
        for (uint32_t i = 0; i < sandbox->placeholders; i++)
            if (held[i].device == seen.st_dev && held[i].number == seen.st_ino)
                return 0;
        held[sandbox->placeholders++] = (struct inode_id){ seen.st_dev, seen.st_ino };
        return hand_over(sandbox, parent, name, own);
    }
    errno = EBUSY;
    return -1;
}
