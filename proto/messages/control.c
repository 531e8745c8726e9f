#include "proto/messages/control.h"

const char *const control_names[CONTROL_COUNT] = {
    [CONTROL_PARENT_DEATH] = "parent_death", [CONTROL_NAMESPACES] = "namespaces",
    [CONTROL_NETWORK] = "network",           [CONTROL_ROOT] = "root",
    [CONTROL_WORKSPACE] = "workspace",       [CONTROL_CGROUP] = "cgroup",
    [CONTROL_RLIMITS] = "rlimits",           [CONTROL_IDENTITY] = "identity",
    [CONTROL_CAPABILITIES] = "capabilities", [CONTROL_NO_NEW_PRIVS] = "no_new_privs",
    [CONTROL_LANDLOCK] = "landlock",         [CONTROL_SECCOMP] = "seccomp",
    [CONTROL_ENVIRONMENT] = "environment",   [CONTROL_DESCRIPTORS] = "descriptors",
    [CONTROL_DEADLINE] = "deadline",
};
