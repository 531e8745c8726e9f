#include "daemon/monitor/sandbox/process.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#define STAT_FLAGS 9
#define PF_EXITING 4

/* If the process still lives after its folder was opened, the folder is its own and not a successor's. */
int process_open(struct process_handle *process)
{
    char path[64];
    uint64_t pid;

    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", process->pidfd);
    if (kernel_file_number(AT_FDCWD, path, "Pid:", &pid) < 0)
        return -1;
    process->pid = (pid_t)pid;
    snprintf(path, sizeof path, "/proc/%d", process->pid);
    process->proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process->proc < 0)
        return -1;
    errno = ESRCH;
    return process_is_alive(process) ? 0 : -1;
}

void process_close(struct process_handle *process)
{
    fd_drop(&process->pidfd);
    fd_drop(&process->proc);
}

bool process_is_alive(const struct process_handle *process)
{
    return process->pidfd >= 0 && poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) <= 0;
}

bool process_is_ending(const struct process_handle *process)
{
    char stat[1024];
    const char *flags =
        kernel_file_read(process->proc, "stat", stat, sizeof stat) < 0 ? NULL : kernel_stat_field(stat, STAT_FLAGS);

    return (flags && (strtoul(flags, NULL, 10) & PF_EXITING)) || !process_is_alive(process);
}

void process_kill(const struct process_handle *process)
{
    if (process->pidfd >= 0)
        syscall(SYS_pidfd_send_signal, process->pidfd, SIGKILL, NULL, 0);
}
