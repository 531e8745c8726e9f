/* Nothing of the daemon's environment reaches a sandbox; the task's variables are added after READY. */
#include "launcher/controls/control.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>

#define STARTED_WITH "/proc/self/environ"
#define BOUNDS "/proc/self/stat"
#define STAT_ENV_START 50
#define OOM_SCORE "/proc/self/oom_score_adj"

/* Written with CAP_SYS_RESOURCE, zero also becomes the floor. Without, a score above zero may have to stay. */
static int reset_oom_score(struct sandbox *sandbox)
{
    char score[16];

    if (kernel_file_write(AT_FDCWD, OOM_SCORE, "0") == 0)
        return 0;
    if (kernel_file_read(AT_FDCWD, OOM_SCORE, score, sizeof score) > 0 && score[0] != '-')
        return 0;
    return fail(sandbox, "start the daemon with an oom_score_adj of 0", "resetting oom_score_adj");
}

static int apply(struct sandbox *sandbox)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
    return reset_oom_score(sandbox);
}

/* A process that is not dumpable cannot open its own `environ`, but `stat` says where that begins and ends. */
static int measure_command(struct sandbox *sandbox)
{
    char stat[1024];

    char *at = preopened_read(BOUNDS, stat, sizeof stat) < 0 ? NULL : kernel_stat_field(stat, STAT_ENV_START);
    if (!at)
        return fail(sandbox, REMEDY_HOST, "reading the environment's bounds");
    uint64_t start = strtoull(at, &at, 10);
    if (start == 0 || strtoull(at, &at, 10) != start || (environ && *environ))
        return mismatch(sandbox, "the environment is not empty");
    return note_number(sandbox, "inherited", 0);
}

/* The kernel shows what the launcher was started with, and libc has what the exec would hand on. */
static int measure(struct sandbox *sandbox)
{
    static const char wiped[4096];
    char started_with[sizeof wiped];

    if (sandbox->kind == KIND_COMMAND)
        return measure_command(sandbox);
    ssize_t size = preopened_read(STARTED_WITH, started_with, sizeof started_with);
    if (size < 0)
        return fail(sandbox, REMEDY_HOST, "reading the environment");
    if (memcmp(started_with, wiped, (size_t)size) != 0 || (environ && *environ))
        return mismatch(sandbox, "the environment is not empty");
    return note_number(sandbox, "inherited", 0);
}

static void preopen_files(const struct sandbox *sandbox)
{
    preopen(sandbox->kind == KIND_COMMAND ? BOUNDS : STARTED_WITH);
}

const struct control control_environment = {
    .id = CONTROL_ENVIRONMENT,
    .apply = { [STAGE_HOST] = apply },
    .preopen_files = preopen_files,
    .measure = { [PROCESS_WORKLOAD] = measure },
};
