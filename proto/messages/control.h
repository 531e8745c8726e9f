/* The names of the controls, as results and refusals give them. */
#pragma once

enum control_id {
    CONTROL_PARENT_DEATH,
    CONTROL_NAMESPACES,
    CONTROL_NETWORK,
    CONTROL_ROOT,
    CONTROL_WORKSPACE,
    CONTROL_CGROUP,
    CONTROL_RLIMITS,
    CONTROL_IDENTITY,
    CONTROL_CAPABILITIES,
    CONTROL_NO_NEW_PRIVS,
    CONTROL_LANDLOCK,
    CONTROL_SECCOMP,
    CONTROL_ENVIRONMENT,
    CONTROL_DESCRIPTORS,
    CONTROL_DEADLINE,
    CONTROL_COUNT
};

extern const char *const control_names[CONTROL_COUNT];
