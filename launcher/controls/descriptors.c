/* The program starts with 0, 1 and 2, a session of its own and default signals, whatever the daemon had. */
#include "launcher/controls/control.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define LISTING "/proc/self/fd"

/* The workload keeps these low, so that they fit under the smallest limit on open files. */
static int renumber(struct sandbox *sandbox)
{
    auto_fd int inner = fcntl(sandbox->inner, F_DUPFD_CLOEXEC, FD_FIRST_FREE);
    auto_fd int parent = fcntl(sandbox->parent, F_DUPFD_CLOEXEC, FD_FIRST_FREE);

    if (inner < 0 || parent < 0 || dup3(inner, FD_CHANNEL, O_CLOEXEC) < 0 || dup3(parent, FD_DAEMON, O_CLOEXEC) < 0)
        return -1;
    sandbox->inner = FD_CHANNEL;
    sandbox->parent = FD_DAEMON;
    return fcntl(FD_TASK, F_SETFD, FD_CLOEXEC);
}

static int close_others(struct sandbox *sandbox)
{
    if (renumber(sandbox) < 0 || close_range(FD_FIRST_FREE, ~0U, 0) < 0)
        return fail(sandbox, REMEDY_HOST, "closing descriptors");
    return 0;
}

static int detach(struct sandbox *sandbox)
{
    /* By syscall, since libc refuses the signals that it reserves. All zero is the default on both architectures. */
    const uint64_t default_action[4] = { 0 };
    sigset_t none;

    for (int signal = 1; signal < NSIG; signal++)
        syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof(uint64_t));
    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0)
        return fail(sandbox, REMEDY_HOST, "starting a session");
    return 0;
}

static int start_afresh(struct sandbox *sandbox)
{
    return detach(sandbox) < 0 ? -1 : close_others(sandbox);
}

/* The receipts of a pair name the same two pipes, crosswise. The monitor has seen that they are the ones it made. */
static int note_pipe(struct sandbox *sandbox, int fd, const char *key)
{
    struct stat seen;

    return fstat(fd, &seen) < 0 ? fail(sandbox, REMEDY_HOST, "looking at the pair's pipes")
                                : note_number(sandbox, key, seen.st_ino);
}

static int measure(struct sandbox *sandbox)
{
    static const char *const masks[] = { "SigBlk:", "SigIgn:", "SigCgt:" };
    int numbers[64];

    auto_fd int listing = preopened_take(LISTING);
    int count = listing < 0 ? -1 : kernel_folder_numbers(listing, numbers, COUNT(numbers));
    if (count < 0)
        return fail(sandbox, REMEDY_HOST, "listing descriptors");
    for (int i = 0; i < count; i++)
        if ((fcntl(numbers[i], F_GETFD) == FD_CLOEXEC) != (numbers[i] > STDERR_FILENO))
            return mismatch(sandbox, "descriptor %d is wrongly set for the exec", numbers[i]);
    for (size_t i = 0; i < COUNT(masks); i++) {
        uint64_t bits;
        if (kernel_text_number(sandbox->status, masks[i], 16, &bits) < 0 || bits != 0)
            return mismatch(sandbox, "%s is not empty", masks[i]);
    }
    if (getsid(0) != getpid())
        return mismatch(sandbox, "the workload has no session of its own");
    if (sandbox->plan.is_paired &&
        (note_pipe(sandbox, STDIN_FILENO, "stdin_pipe") < 0 || note_pipe(sandbox, STDOUT_FILENO, "stdout_pipe") < 0))
        return -1;
    note_text(sandbox, "inherited", "0,1,2");
    note_flag(sandbox, "new_session", true);
    return note_flag(sandbox, "default_signals", true);
}

static void preopen_files(UNUSED const struct sandbox *sandbox)
{
    preopen(LISTING);
}

const struct control control_descriptors = {
    .id = CONTROL_DESCRIPTORS,
    .apply = { [STAGE_ENTER] = detach, [STAGE_CONFINE] = close_others, [STAGE_JOIN] = start_afresh },
    .preopen_files = preopen_files,
    .measure = { [PROCESS_WORKLOAD] = measure },
};
