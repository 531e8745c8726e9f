/* A new user namespace comes with every capability, and a root daemon's launcher with root's. None is kept. */
#include "launcher/controls/control.h"

#include "proto/kernel/kernel_file.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* All ones if the kernel does not say. */
static uint64_t permitted(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

    return syscall(SYS_capget, &header, held) < 0 ? UINT64_MAX : (uint64_t)held[1].permitted << 32 | held[0].permitted;
}

static int keep_only(struct sandbox *sandbox, uint32_t kept)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { .effective = kept, .permitted = kept } };

    /* The ambient set is emptied with the inheritable one. */
    return syscall(SYS_capset, &header, sets) < 0 ? fail(sandbox, REMEDY_HOST, "dropping capabilities") : 0;
}

static int drop(struct sandbox *sandbox)
{
    return keep_only(sandbox, 0);
}

/*
 * To find its host folders again, the launcher must pass through folders that the sandbox's id cannot. Docker's root
 * has only the wider of the two capabilities that allow this.
 */
static int drop_all_but_search(struct sandbox *sandbox)
{
    uint32_t held = sandbox_has_host_folders(sandbox) ? (uint32_t)permitted() : 0;
    uint32_t search = held & CAP_TO_MASK(CAP_DAC_READ_SEARCH);

    return keep_only(sandbox, search ? search : held & CAP_TO_MASK(CAP_DAC_OVERRIDE));
}

/* Counts up until the kernel knows no more, so that capabilities newer than our headers go too. */
static int drop_bounding(struct sandbox *sandbox)
{
    unsigned long capability = 0;

    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    return errno == EINVAL ? 0 : fail(sandbox, namespaces_remedy(), "emptying the bounding set");
}

/* Launcher and supervisor never call exec, so their bounding sets mean nothing. */
static int measure_permitted(struct sandbox *sandbox)
{
    const char *name = process_names[sandbox->process];

    return permitted() ? mismatch(sandbox, "the %s holds capabilities", name) : note_number(sandbox, name, 0);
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
    .apply = { [STAGE_DROP] = drop_all_but_search,
               [STAGE_ENTER] = drop_bounding,
               [STAGE_CONFINE] = drop,
               [STAGE_SELF_CONFINE] = drop,
               [STAGE_CONFIRM] = drop },
    .measure = { measure_permitted, measure_permitted, measure_workload },
};
