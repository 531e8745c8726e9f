/* Turns a control's steps or its measurement into silent no-ops. */
#include "tests/sabotage/launcher/faults.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

WRAPPED(control_apply);
WRAPPED(control_measure);
WRAPPED(setns);

int __wrap_setns(int fd, int kinds)
{
    return has_fault("break", "own_network") ? 0 : __real_setns(fd, kinds);
}

/* Only an ambient capability outlasts the exec of a program that is not root's. */
static void make_ambient(unsigned capability)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

    require(syscall(SYS_capget, &header, sets) == 0, "reading capabilities");
    sets[CAP_TO_INDEX(capability)].inheritable |= CAP_TO_MASK(capability);
    require(syscall(SYS_capset, &header, sets) == 0 &&
                prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) == 0,
            "planting a capability");
}

static void plant_capabilities(void)
{
    if (has_fault("plant", "cap_dac_override"))
        make_ambient(CAP_DAC_OVERRIDE);
    if (has_fault("plant", "cap_sys_chroot"))
        make_ambient(CAP_SYS_CHROOT);
}

static bool has_own_fault(const char *kind, const struct control *control, const struct sandbox *sandbox)
{
    char name[48];

    snprintf(name, sizeof name, "%s.%s", process_names[sandbox->process], control_names[control->id]);
    return has_fault(kind, name);
}

/* In these, launcher and supervisor prepare what the processes below them need. */
static bool serves_others(enum stage stage)
{
    return stage == STAGE_HOST || stage == STAGE_INIT || stage == STAGE_BUILD;
}

int __wrap_control_apply(const struct control *control, enum stage stage, struct sandbox *sandbox)
{
    if (control == controls[0])
        stall_at(stage_names[stage]);
    if (control == &control_capabilities && stage == STAGE_ENTER)
        plant_capabilities();
    if (control == controls[0] && stage == STAGE_HOST && has_fault("plant", "used_network"))
        plant_used_network(sandbox);
    if (control == &control_identity && stage == STAGE_JOIN && has_fault("break", "dumpable"))
        require(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0, "opening the command to inspection");
    if (control == &control_cgroup && stage == STAGE_JOIN && has_fault("break", "freezer")) {
        const struct cgroup_place *place = &sandbox->plan.cgroup;
        fd_drop(&sandbox->cgroup.entries[cgroup_tree_for(place, CGROUP_FREEZER) - place->trees]);
    }
    if (control == &control_cgroup && stage == STAGE_JOIN && has_fault("stall", "in_freezer"))
        freezer_put_first(sandbox);
    if (has_fault("apply", control_names[control->id]) ||
        (!serves_others(stage) && has_own_fault("apply", control, sandbox)))
        return 0;
    /* The supervisor makes the namespace for the proxy's sockets, and the workload stays outside it. */
    if (control == &control_network && has_fault("break", "own_network")) {
        if (stage == STAGE_ENTER)
            return 0;
        if (stage == STAGE_PARK)
            require(__real_control_apply(control, STAGE_ENTER, sandbox) == 0, "making a network namespace");
    }

    if (control == &control_rlimits && stage == STAGE_CONFINE && has_fault("break", "pin"))
        return 0;
    if (control == &control_seccomp && stage == STAGE_CONFINE && has_fault("break", "affinity")) {
        sandbox->plan.spec.keeps_cpus = false;
        int status = __real_control_apply(control, stage, sandbox);
        sandbox->plan.spec.keeps_cpus = true;
        return status;
    }

    /* Unlike pivot_root, chroot moves only its caller, so supervisor and workload each call it. */
    if (control == &control_root && has_fault("break", "chroot") && (stage == STAGE_SEAL || stage == STAGE_CONFINE)) {
        struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
        require(mount_setattr(AT_FDCWD, NEW_ROOT, 0, &read_only, sizeof read_only) == 0 && chroot(NEW_ROOT) == 0 &&
                    chdir("/") == 0,
                "chroot");
        if (stage == STAGE_SEAL)
            return 0;
    }
    return __real_control_apply(control, stage, sandbox);
}

int __wrap_control_measure(const struct control *control, struct sandbox *sandbox)
{
    const char *name = control_names[control->id];

    if (has_fault("omit", name))
        return 0;
    if (!has_fault("measure", name) && !has_own_fault("measure", control, sandbox))
        return __real_control_measure(control, sandbox);
    sandbox->control = control->id;
    return sandbox->process == PROCESS_WORKLOAD ? note_flag(sandbox, "forged", true) : 0;
}
