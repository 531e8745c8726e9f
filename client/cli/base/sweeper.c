#include "client/cli/base/sweeper.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static ssize_t receive(int fd, void *data, size_t size)
{
    ssize_t got;

    while ((got = recv(fd, data, size, 0)) < 0 && errno == EINTR)
        continue;
    return got;
}

static _Noreturn void become_sweeper(int lifeline, char *folder, void (*sweep)(const char *folder))
{
    struct pollfd user = { .fd = -1, .events = POLLIN };

    /* First out of reach of whatever ends our parent's process group, and only then the folder. */
    setpgid(0, 0);
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    dup2(lifeline, 0);
    close_range(1, ~0U, 0);
    if (!mkdtemp(folder))
        _exit(errno);
    (void)send(0, folder, strlen(folder), MSG_NOSIGNAL);
    for (pid_t pid; receive(0, &pid, sizeof pid) == sizeof pid;) {
        fd_drop(&user.fd);
        user.fd = (int)syscall(SYS_pidfd_open, pid, 0);
    }
    while (user.fd >= 0 && poll(&user, 1, -1) < 0 && errno == EINTR)
        continue;
    sweep(folder);
    _exit(0);
}

static int reap(struct sweeper *sweeper)
{
    int status = 0;

    while (waitpid(sweeper->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    fd_drop(&sweeper->lifeline);
    sweeper->pid = 0;
    return status;
}

int sweeper_start(struct sweeper *sweeper, char *template, void (*sweep)(const char *folder))
{
    int ends[2];

    (void)signal(SIGCHLD, SIG_DFL); /* if it is ignored, children vanish unreaped and their pids can be reused */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return -1;
    if (pid == 0)
        become_sweeper(theirs, template, sweep);
    fd_drop(&theirs);
    *sweeper = (struct sweeper){ pid, fd_release(&ours) };
    if (receive(sweeper->lifeline, template, strlen(template)) > 0)
        return 0;
    int status = reap(sweeper);
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : ECHILD;
    return -1;
}

int sweeper_wait_for_me(const struct sweeper *sweeper)
{
    pid_t pid = getpid();

    return send(sweeper->lifeline, &pid, sizeof pid, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

void sweeper_stop(struct sweeper *sweeper)
{
    if (sweeper->pid > 0) {
        kill(sweeper->pid, SIGKILL);
        reap(sweeper);
    }
}
