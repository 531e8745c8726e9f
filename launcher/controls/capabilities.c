/* A new user namespace comes with every capability. Neither workload nor supervisor keeps one. */
#include "launcher/control.h"

#include "proto/kernel/kernel_file.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

int capabilities_drop(struct sandbox *sandbox)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

    /* The ambient set is emptied with the permitted one. */
    return syscall(SYS_capset, &header, none) < 0 ? fail(sandbox, REMEDY_HOST, "dropping capabilities") : 0;
}

/* Counts up until the kernel knows no more, so that capabilities newer than our headers go too. */
static int drop_bounding(struct sandbox *sandbox)
{
    unsigned long capability = 0;

    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    return errno == EINVAL ? 0 : fail(sandbox, namespaces_remedy(), "emptying the bounding set");
}

/* It never calls exec, so its bounding set means nothing. */
static int measure_supervisor(struct sandbox *sandbox)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, held) < 0 || held[0].permitted || held[1].permitted)
        return mismatch(sandbox, "the supervisor holds capabilities");
    return note_number(sandbox, "supervisor", 0);
}

static int measure_workload(struct sandbox *sandbox)
{
    static const char *const sets[] = { "bounding", "ambient", "effective", "permitted", "inheritable" };

    if (!status_shows_no_capability(sandbox->status))
        return mismatch(sandbox, "the workload holds capabilities");
    for (size_t i = 0; i < COUNT(sets); i++)
        note_number(sandbox, sets[i], 0);
    return 0;
}

const struct control control_capabilities = {
    .id = CONTROL_CAPABILITIES,
    .apply = { [STAGE_ENTER] = drop_bounding, [STAGE_CONFINE] = capabilities_drop, [STAGE_LIMIT] = capabilities_drop },
    .measure = { [PROCESS_SUPERVISOR] = measure_supervisor, [PROCESS_WORKLOAD] = measure_workload },
};
