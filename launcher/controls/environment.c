/* Nothing of the daemon's environment reaches a sandbox; the task's variables are added after READY. */
#include "launcher/control.h"

static int apply(UNUSED struct sandbox *sandbox)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
    return 0;
}

/* libc's copy is the one to ask: it is what the exec would hand on. */
static int measure(struct sandbox *sandbox)
{
    if (environ && *environ)
        return mismatch(sandbox, "the environment is not empty");
    return note_number(sandbox, "inherited", 0);
}

const struct control control_environment = {
    .id = CONTROL_ENVIRONMENT,
    .apply = { [STAGE_HOST] = apply },
    .measure = { [PROCESS_WORKLOAD] = measure },
};
