#include "launcher/controls/processors.h"

#include "launcher/mounts/mount.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#define ONLINE "/sys/devices/system/cpu/online"
#define OWN_ONLINE NEW_ROOT CANARY_DIR "/online"

static bool is_pinned(const struct sandbox *sandbox)
{
    return CPU_COUNT(&sandbox->plan.spec.cpus) > 0;
}

int processors_show(struct sandbox *sandbox)
{
    if (!is_pinned(sandbox))
        return 0;
    auto_fd int file = open(OWN_ONLINE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (file < 0 || dprintf(file, "%s\n", cpus_text(&sandbox->plan.spec.cpus)) < 0)
        return fail(sandbox, REMEDY_HOST, "writing the list of processors");
    fd_drop(&file);
    auto_fd int copy = copy_mount(AT_FDCWD, OWN_ONLINE, 0);
    return copy < 0 ? fail(sandbox, REMEDY_HOST, "mounting " ONLINE)
                    : layout_attach(sandbox, copy, ONLINE, MOUNT_COVERED);
}

int processors_pin(struct sandbox *sandbox)
{
    const cpu_set_t *cpus = &sandbox->plan.spec.cpus;

    if (is_pinned(sandbox) && sched_setaffinity(0, sizeof *cpus, cpus) < 0)
        return fail(sandbox, "restart the daemon, if its processors have changed", "moving to processors %.100s",
                    cpus_text(cpus));
    return 0;
}

/* With no set to read, the kernel says EFAULT, unless the filter answers first. */
int processors_measure(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    cpu_set_t seen;

    if (!spec->keeps_cpus)
        return 0;
    if (syscall(SYS_sched_setaffinity, 0, sizeof seen, NULL) != 0)
        return mismatch(sandbox, "the workload can choose its processors");
    note_text(sandbox, "set_affinity", "ignored");
    if (!is_pinned(sandbox))
        return 0;
    if (sched_getaffinity(0, sizeof seen, &seen) < 0 || !CPU_EQUAL(&seen, &spec->cpus))
        return mismatch(sandbox, "the workload is not on its own processors alone");
    if (strlen(cpus_text(&seen)) < sizeof sandbox->ready.notes->text)
        note_text(sandbox, "cpu_list", cpus_text(&seen));
    return note_number(sandbox, "cpus", (uint64_t)CPU_COUNT(&seen));
}
