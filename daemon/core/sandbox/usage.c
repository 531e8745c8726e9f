#include "daemon/core/sandbox/usage.h"

#include "proto/kernel/cgroup_memory.h"
#include "proto/messages/monitor.h"
#include "proto/messages/session.h"

#include <fcntl.h>
#include <stdio.h>

uint64_t usage_read(const struct cgroup_folders *cgroups, uint64_t serial, uint64_t command, enum cgroup_figure figure)
{
    const struct cgroup_place *place = &cgroups->place;
    char path[2 * CGROUP_SUFFIX_BYTES], below[CGROUP_NAME_BYTES] = ".";
    enum cgroup_role role;
    uint64_t value = 0;

    if (command > 0)
        snprintf(below, sizeof below, COMMAND_CGROUP_FORMAT, command);
    snprintf(path, sizeof path, RUN_CGROUP_FORMAT "/%s/%s", serial, below, cgroup_figure_file(place, figure, &role));
    auto_fd int fd = openat(cgroup_folder_for(&cgroups->place, cgroups->folders, role), path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || cgroup_figure_read(place, figure, fd, &value) < 0 ? 0 : value;
}

uint64_t usage_memory_held(const struct cgroup_folders *cgroups)
{
    return cgroup_memory_held(cgroups->place.version,
                              cgroup_folder_for(&cgroups->place, cgroups->folders, CGROUP_MEMORY), RUNS_CGROUP);
}

uint64_t usage_memory_bound(const struct cgroup_folders *cgroups)
{
    return cgroup_memory_limit(cgroups->place.version,
                               cgroup_folder_for(&cgroups->place, cgroups->folders, CGROUP_MEMORY), RUNS_CGROUP);
}

const char *usage_cpu_trouble(const struct cgroup_folders *cgroups)
{
    if (cgroups->place.version == 0)
        return "the daemon has no cgroup; start it in one that is delegated to it, and without --no-cgroup";
    return cgroups->cpu_trouble[0] ? cgroups->cpu_trouble : NULL;
}

const char *usage_cgroup_kind(const struct cgroup_folders *cgroups)
{
    static const char *const kinds[] = { "none", "v1", "v2" };
    return kinds[cgroups->place.version];
}
