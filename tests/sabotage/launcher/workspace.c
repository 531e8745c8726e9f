/* Ways to mount a workspace wrongly. Not mounting it at all would give a probe nothing to reach. */
#include "launcher/mounts/idmap.h"
#include "launcher/mounts/mount.h"
#include "launcher/mounts/mount_table.h"
#include "launcher/mounts/pin.h"
#include "tests/sabotage/launcher/faults.h"

#include <fcntl.h>
#include <sys/mount.h>

WRAPPED(idmap_tree);
WRAPPED(layout_attach_at);
WRAPPED(mount_setattr);
WRAPPED(mount_table_has_guards);
WRAPPED(open_tree);
WRAPPED(pins_close);

static int host_folder = -1;

/* A pinned folder is given its flags by descriptor, and the root's own mounts by path. */
int __wrap_mount_setattr(int base, const char *path, unsigned flags, struct mount_attr *attributes, size_t size)
{
    if ((has_fault("break", "read_only") && (flags & AT_EMPTY_PATH)) || has_fault("writable", path))
        attributes->attr_set &= ~(uint64_t)MOUNT_ATTR_RDONLY;
    return __real_mount_setattr(base, path, flags, attributes, size);
}

int __wrap_idmap_tree(const struct sandbox *sandbox, const struct pin *pin, unsigned ids)
{
    if (has_fault("break", "mapping"))
        return 0;
    /* A shield stops writing too. */
    if (has_fault("break", "shield") || has_fault("break", "read_only"))
        ids |= IDMAP_GROUP;
    return __real_idmap_tree(sandbox, pin, ids);
}

int __wrap_open_tree(int base, const char *path, unsigned flags)
{
    if (has_fault("break", "host_pin"))
        host_folder = fcntl(base, F_DUPFD_CLOEXEC, FD_FIRST_FREE);
    return __real_open_tree(base, path, flags);
}

/* A pin is first the folder on the host's own mount (host_pin) and then a copy with the scope's flags (mounted_pin). */
void __wrap_pins_close(struct sandbox *sandbox)
{
    int pin = sandbox->pins[0].fd;

    if (has_fault("break", "host_pin"))
        require(dup2(host_folder, pin) == pin, "keeping the host's folder");
    else if (has_fault("break", "mounted_pin"))
        require(fcntl(pin, F_SETFD, 0) == 0, "keeping the pin");
    else
        __real_pins_close(sandbox);
    fd_drop(&host_folder);
}

/* The path gets a plain copy of itself in place of its guard, and an anchor holds nothing. */
int __wrap_layout_attach_at(struct sandbox *sandbox, int tree, int point, const char *target, unsigned traits)
{
    bool is_broken = (traits & MOUNT_HIDES && has_fault("break", "hide")) ||
                     (traits & MOUNT_PROTECTS && has_fault("break", "protect"));
    auto_fd int other = is_broken ? copy_mount(point, "", MOUNT_WRITABLE)
                        : traits & MOUNT_ANCHORS && has_fault("break", "anchor")
                            ? copy_mount(AT_FDCWD, &EMPTY_DIR[1], 0)
                            : -1;

    return __real_layout_attach_at(sandbox, other >= 0 ? other : tree, point, target, traits);
}

/* The supervisor's watch over the guards is a measurement too. */
bool __wrap_mount_table_has_guards(struct sandbox *sandbox)
{
    return has_fault("measure", "workspace") || __real_mount_table_has_guards(sandbox);
}
