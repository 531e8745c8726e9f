#include "launcher/mounts/idmap.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

static int write_map(pid_t holder, const char *file, unsigned on_disk, unsigned seen_as)
{
    char path[48];
    char map[48];

    snprintf(path, sizeof path, "/proc/%d/%s", holder, file);
    snprintf(map, sizeof map, "%u %u 1", on_disk, seen_as);
    return kernel_file_write(AT_FDCWD, path, map);
}

static int leave_at_once(UNUSED void *unused)
{
    return 0;
}

/* The kernel takes a mapping as a user namespace. A child that has exited keeps its own in /proc until it is reaped. */
static int open_mapping(const struct sandbox *sandbox, const struct pin *pin)
{
    _Alignas(16) char stack[4096];
    char path[48];
    int mapping = -1;

    pid_t holder = clone(leave_at_once, stack + sizeof stack,
                         CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, NULL);
    if (holder < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/%d/ns/user", holder);
    if (write_map(holder, "uid_map", pin->owner, sandbox->host_uid) == 0 &&
        write_map(holder, "gid_map", pin->group, sandbox->host_gid) == 0)
        mapping = open(path, O_RDONLY | O_CLOEXEC);
    int cause = errno;
    waitpid(holder, NULL, 0);
    errno = cause;
    return mapping;
}

int idmap_tree(const struct sandbox *sandbox, const struct pin *pin)
{
    auto_fd int mapping = open_mapping(sandbox, pin);
    struct mount_attr attributes = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping };

    return mapping < 0 ? -1 : mount_setattr(pin->fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes);
}
