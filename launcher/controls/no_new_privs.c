/* A setuid file or file capability grants nothing. */
#include "launcher/controls/control.h"

#include "proto/kernel/kernel_file.h"

#include <sys/prctl.h>

static int apply(struct sandbox *sandbox)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? fail(sandbox, REMEDY_HOST, "setting no_new_privs") : 0;
}

static int measure_own(struct sandbox *sandbox)
{
    const char *name = process_names[sandbox->process];

    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1)
        return mismatch(sandbox, "no_new_privs is not set on the %s", name);
    return note_flag(sandbox, name, true);
}

static int measure_workload(struct sandbox *sandbox)
{
    uint64_t value;

    if (kernel_text_number(sandbox->status, "NoNewPrivs:", 10, &value) < 0 || value != 1)
        return mismatch(sandbox, "no_new_privs is not set");
    return note_flag(sandbox, "set", true);
}

const struct control control_no_new_privs = {
    .id = CONTROL_NO_NEW_PRIVS,
    .apply = { [STAGE_DROP] = apply, [STAGE_INIT] = apply },
    .measure = { measure_own, measure_own, measure_workload },
};
