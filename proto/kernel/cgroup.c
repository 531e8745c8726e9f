#include "proto/kernel/cgroup.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <stdio.h>

struct figure_source {
    enum cgroup_role role;
    const char *file, *key;
    uint64_t divisor;
};

static const struct figure_source sources[2][FIGURE_COUNT] = {
    {
        [FIGURE_CPU_US] = { CGROUP_CPUACCT, "cpuacct.usage", "", 1000 },
        [FIGURE_MEMORY_BYTES] = { CGROUP_MEMORY, "memory.usage_in_bytes", "", 1 },
        [FIGURE_MEMORY_PEAK_BYTES] = { CGROUP_MEMORY, "memory.max_usage_in_bytes", "", 1 },
        [FIGURE_OOM_KILLS] = { CGROUP_MEMORY, "memory.oom_control", "oom_kill ", 1 },
        [FIGURE_FORKS_REFUSED] = { CGROUP_PIDS, "pids.events", "max ", 1 },
    },
    {
        [FIGURE_CPU_US] = { CGROUP_CPUACCT, "cpu.stat", "usage_usec ", 1 },
        [FIGURE_MEMORY_BYTES] = { CGROUP_MEMORY, "memory.current", "", 1 },
        [FIGURE_MEMORY_PEAK_BYTES] = { CGROUP_MEMORY, "memory.peak", "", 1 },
        [FIGURE_OOM_KILLS] = { CGROUP_MEMORY, "memory.events", "oom_kill ", 1 },
        [FIGURE_FORKS_REFUSED] = { CGROUP_PIDS, "pids.events", "max ", 1 },
    },
};

const struct cgroup_tree *cgroup_tree_for(const struct cgroup_place *place, enum cgroup_role role)
{
    for (uint32_t i = 0; i < place->tree_count; i++)
        if (place->trees[i].roles & (1U << role))
            return &place->trees[i];
    return NULL;
}

int cgroup_folder_for(const struct cgroup_place *place, const int *folders, enum cgroup_role role)
{
    const struct cgroup_tree *tree = cgroup_tree_for(place, role);

    return tree ? folders[tree - place->trees] : -1;
}

int cgroup_open(const struct cgroup_tree *tree, const char *file, int flags)
{
    char path[CGROUP_PATH_BYTES + CGROUP_NAME_BYTES];
    if (!tree) {
        errno = ENOENT;
        return -1;
    }
    snprintf(path, sizeof path, "%s/%s", tree->path, file);
    return open(path, flags | O_CLOEXEC);
}

const char *cgroup_figure_file(const struct cgroup_place *place, enum cgroup_figure figure, enum cgroup_role *role)
{
    const struct figure_source *source = &sources[place->version == 2][figure];
    *role = source->role;
    return source->file;
}

int cgroup_figure_read(const struct cgroup_place *place, enum cgroup_figure figure, int fd, uint64_t *out)
{
    const struct figure_source *source = &sources[place->version == 2][figure];
    if (kernel_fd_number(fd, source->key, out) < 0)
        return -1;
    *out /= source->divisor;
    return 0;
}

int cgroup_freeze(const struct cgroup_place *place, bool frozen)
{
    auto_fd int folder = cgroup_open(cgroup_tree_for(place, CGROUP_FREEZER), ".", O_PATH);

    if (folder < 0)
        return errno == ENOENT ? 0 : -1;
    if (place->version == 2)
        return kernel_file_write(folder, "cgroup.freeze", frozen ? "1" : "0");
    return kernel_file_write(folder, "freezer.state", frozen ? "FROZEN" : "THAWED");
}

bool cgroup_is_freezing(const struct cgroup_place *place)
{
    const char *file = place->version == 2 ? "cgroup.events" : "freezer.state";
    auto_fd int fd = cgroup_open(cgroup_tree_for(place, CGROUP_FREEZER), file, O_RDONLY);
    char state[64];

    if (fd < 0)
        return errno != ENOENT;
    return kernel_fd_read(fd, state, sizeof state) <= 0 || strstr(state, place->version == 2 ? "frozen 0" : "FREEZING");
}

bool cgroup_has_members(const struct cgroup_place *place)
{
    auto_fd int fd = cgroup_open(cgroup_tree_for(place, CGROUP_PIDS), "cgroup.procs", O_RDONLY);
    char first;

    return fd < 0 ? errno != ENOENT : read(fd, &first, 1) != 0;
}

int cgroup_remove(const struct cgroup_place *place)
{
    int cause = 0;
    for (uint32_t i = 0; i < place->tree_count; i++)
        if (place->trees[i].owned && rmdir(place->trees[i].path) < 0 && errno != ENOENT)
            cause = errno;
    errno = cause;
    return cause ? -1 : 0;
}

unsigned cgroup_memberships(const char *text, const char *suffix)
{
    unsigned count = 0;
    size_t length = strlen(suffix);
    for (const char *at = strstr(text, suffix); at; at = strstr(at + length, suffix))
        count += at[length] == '\n';
    return count;
}
