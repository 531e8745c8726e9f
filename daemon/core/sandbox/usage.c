#include "daemon/core/sandbox/usage.h"

#include "proto/messages/monitor.h"

#include <fcntl.h>
#include <stdio.h>

uint64_t usage_read(const struct cgroup_folders *cgroups, uint64_t serial, enum cgroup_figure figure)
{
    const struct cgroup_place *place = &cgroups->place;
    char path[2 * CGROUP_NAME_BYTES];
    enum cgroup_role role;
    uint64_t value = 0;

    snprintf(path, sizeof path, RUN_CGROUP_FORMAT "/%s", serial, cgroup_figure_file(place, figure, &role));
    const struct cgroup_tree *tree = cgroup_tree_for(place, role);
    auto_fd int fd = tree ? openat(cgroups->folders[tree - place->trees], path, O_RDONLY | O_CLOEXEC) : -1;
    return fd < 0 || cgroup_figure_read(place, figure, fd, &value) < 0 ? 0 : value;
}

const char *usage_cgroup_kind(const struct cgroup_folders *cgroups)
{
    static const char *const kinds[] = { "none", "v1", "v2" };
    return kinds[cgroups->place.version];
}
