/* All that the core starts with. Once it is confined it can open nothing but the audit log's files and usage figures.
 */
#pragma once

#include "daemon/core/sandbox/usage.h"
#include "daemon/state/state.h"

struct core_setup {
    struct config *config;
    uid_t id; /* the uid and gid to take; 0 under a daemon without root */
    pid_t daemon_pid;
    uid_t daemon_uid;
    bool no_cgroup;
    uint64_t max_descriptors;
    uint64_t watchdog_ms; /* 0 if nobody is watching */

    int listener;
    int monitor;  /* the main channel */
    int snapshot; /* of the configuration, after a reload */
    int state_lock;
    int mount_table;
    struct cgroup_folders cgroups;
    struct state state;
};
