/* A kernel that lacks a cgroup file, and a pause in the middle of setting a cgroup up. */
#include "launcher/sandbox/preopen.h"
#include "proto/kernel/kernel_file.h"
#include "tests/sabotage/launcher/faults.h"

#define SOCKET_LIMIT "memory.kmem.tcp.limit_in_bytes"

WRAPPED(kernel_file_open);
WRAPPED(kernel_file_write);
WRAPPED(preopened_number);

static int freezer_entry = -1;

void freezer_put_first(struct sandbox *sandbox)
{
    struct cgroup_place *place = &sandbox->plan.cgroup;
    ptrdiff_t index = cgroup_tree_for(place, CGROUP_FREEZER) - place->trees;
    const struct cgroup_tree freezer = place->trees[index];

    freezer_entry = sandbox->cgroup.entries[index];
    place->trees[index] = place->trees[0];
    sandbox->cgroup.entries[index] = sandbox->cgroup.entries[0];
    place->trees[0] = freezer;
    sandbox->cgroup.entries[0] = freezer_entry;
}

void freezer_note_write(int fd)
{
    if (fd >= 0 && fd == freezer_entry)
        stall_at("in_freezer");
}

static int not_there(void)
{
    errno = ENOENT;
    return -1;
}

int __wrap_kernel_file_open(int folder, const char *file, int flags)
{
    if (strcmp(file, SOCKET_LIMIT) == 0 && has_fault("break", "open_socket_limit"))
        return not_there();
    return __real_kernel_file_open(folder, file, flags);
}

int __wrap_preopened_number(const char *path, uint64_t *out)
{
    if (strstr(path, SOCKET_LIMIT) && has_fault("break", "read_socket_limit"))
        return not_there();
    return __real_preopened_number(path, out);
}

int __wrap_kernel_file_write(int folder, const char *path, const char *text)
{
    static unsigned listeners;

    if (strcmp(path, "cgroup.event_control") == 0 && ++listeners == 2)
        stall_at("between_oom_listeners");
    return __real_kernel_file_write(folder, path, text);
}
