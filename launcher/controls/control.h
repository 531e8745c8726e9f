/* A control is applied in stages, across three processes, and measured after all of them. */
#pragma once

#include "launcher/sandbox/preopen.h"
#include "launcher/sandbox/sandbox.h"

enum stage {
    STAGE_HOST,         /* launcher: whatever needs the host's view or the daemon's privileges */
    STAGE_DROP,         /* launcher: confines itself, as soon as the supervisor is forked */
    STAGE_INIT,         /* supervisor: before the workload is forked */
    STAGE_BUILD,        /* supervisor: assembles the new root */
    STAGE_SEAL,         /* supervisor: enters it */
    STAGE_ENTER,        /* workload: while the supervisor builds */
    STAGE_CONFINE,      /* workload: once the root is sealed */
    STAGE_PARK,         /* supervisor: once the workload is confined. The sandbox is then PARKED */
    STAGE_LIMIT,        /* supervisor: when the limits arrive */
    STAGE_SELF_LIMIT,   /* workload: likewise */
    STAGE_CONFIRM,      /* launcher: likewise, but only if there are host folders */
    STAGE_SELF_CONFINE, /* supervisor: its own last steps, while the workload measures */
    /* A session goes on from there. Each of its commands has the last two, and then LIMIT and SELF_LIMIT. */
    STAGE_LEAVE, /* workload: before it becomes the session's init */
    STAGE_WATCH, /* a command's supervisor, forked from the session's */
    STAGE_JOIN,  /* a command's workload, forked from the init */
    STAGE_COUNT
};

typedef int control_step(struct sandbox *sandbox);

struct control {
    enum control_id id;
    control_step *apply[STAGE_COUNT];
    void (*preopen_files)(const struct sandbox *sandbox); /* those that the workload's measurement reads */
    control_step *measure[PROCESS_COUNT];                 /* asks the kernel, never a flag of ours */
};

/* One step of one control. */
int control_apply(const struct control *control, enum stage stage, struct sandbox *sandbox);
int control_measure(const struct control *control, struct sandbox *sandbox);

extern const struct control control_environment, control_namespaces, control_identity, control_network, control_root,
    control_workspace, control_cgroup, control_rlimits, control_deadline, control_capabilities, control_no_new_privs,
    control_parent_death, control_landlock, control_descriptors, control_seccomp;

/* Why this host may be refusing user namespaces. */
const char *namespaces_remedy(void);

/* Whether the supervisor binds a socket, by which the workload sees that Landlock guards socket paths. */
bool seccomp_has_canary_socket(const struct sandbox *sandbox);
