/* Where a run's cgroup is, and what its figures are called on v1 and v2. */
#pragma once

#include "proto/base/util.h"

#define CGROUP_PATH_BYTES 512
#define CGROUP_NAME_BYTES 64
#define CGROUP_SUFFIX_BYTES 128 /* from the daemon's home down to a command */
#define DAEMON_CGROUP "daemon"  /* in the daemon's home, beside the one that holds the sandboxes' */

enum cgroup_role {
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_CPUACCT,
    CGROUP_CPU,
    CGROUP_CPUSET,
    CGROUP_FREEZER,
    CGROUP_ROLE_COUNT
};

/* One hierarchy. v2 has one with every role; v1 has one for each set of controllers that are mounted together. */
struct cgroup_tree {
    uint32_t roles; /* a bit for each cgroup_role */
    uint32_t owned; /* the run gets a cgroup here; otherwise `path` is the daemon's own, which only has to be mounted */
    uint32_t shared;              /* a command gets none here, and joins its session's at `path` */
    char name[CGROUP_NAME_BYTES]; /* its folder under /sys/fs/cgroup */
    char path[CGROUP_PATH_BYTES];
};

struct cgroup_place {
    uint32_t version; /* 1 or 2; 0 when the operator switched cgroups off */
    uint32_t tree_count;
    struct cgroup_tree trees[CGROUP_ROLE_COUNT];
};

/* Only a command's limits and usage are its own. Each further cgroup of v1 would add a twentieth to its cost. */
static inline bool cgroup_tree_tells_commands_apart(const struct cgroup_tree *tree)
{
    return tree->roles & (1U << CGROUP_MEMORY | 1U << CGROUP_PIDS | 1U << CGROUP_CPUACCT);
}

enum cgroup_figure {
    FIGURE_CPU_US,
    FIGURE_MEMORY_BYTES,
    FIGURE_MEMORY_PEAK_BYTES,
    FIGURE_OOM_KILLS,
    FIGURE_FORKS_REFUSED,
    FIGURE_COUNT
};

/* NULL if no hierarchy has the role. */
const struct cgroup_tree *cgroup_tree_for(const struct cgroup_place *place, enum cgroup_role role);
/* Of `folders`, which has one for each tree, that of the role; or -1. */
int cgroup_folder_for(const struct cgroup_place *place, const int *folders, enum cgroup_role role);
int cgroup_open(const struct cgroup_tree *tree, const char *file, int flags);

/* The file that has a figure, and the hierarchy that it is in. */
const char *cgroup_figure_file(const struct cgroup_place *place, enum cgroup_figure figure, enum cgroup_role *role);
int cgroup_figure_read(const struct cgroup_place *place, enum cgroup_figure figure, int fd, uint64_t *out);

/* Freezing takes a moment. A cgroup that is not there has no member, and is not freezing. */
int cgroup_freeze(const struct cgroup_place *place, bool frozen);
bool cgroup_is_freezing(const struct cgroup_place *place);
bool cgroup_has_members(const struct cgroup_place *place);

/* Removes the owned cgroups, and returns -1 if one is still there. */
int cgroup_remove(const struct cgroup_place *place);

/* How many lines of /proc/PID/cgroup end in `suffix`. */
unsigned cgroup_memberships(const char *text, const char *suffix);
