/* Nothing of the daemon's environment reaches a sandbox; the task's variables are added after READY. */
#include "launcher/controls/control.h"

#define STARTED_WITH "/proc/self/environ"

static int apply(UNUSED struct sandbox *sandbox)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
    return 0;
}

/* The kernel shows what the launcher was started with, and libc has what the exec would hand on. */
static int measure(struct sandbox *sandbox)
{
    static const char wiped[4096];
    char started_with[sizeof wiped];

    ssize_t size = preopened_read(STARTED_WITH, started_with, sizeof started_with);
    if (size < 0)
        return fail(sandbox, REMEDY_HOST, "reading the environment");
    if (memcmp(started_with, wiped, (size_t)size) != 0 || (environ && *environ))
        return mismatch(sandbox, "the environment is not empty");
    return note_number(sandbox, "inherited", 0);
}

static void preopen_files(UNUSED const struct sandbox *sandbox)
{
    preopen(STARTED_WITH);
}

const struct control control_environment = {
    .id = CONTROL_ENVIRONMENT,
    .apply = { [STAGE_HOST] = apply },
    .preopen_files = preopen_files,
    .measure = { [PROCESS_WORKLOAD] = measure },
};
