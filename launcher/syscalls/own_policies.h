/* The calls that launcher and supervisor still make once they are confined. Any other fails with ENOSYS. */
#pragma once

#include "launcher/syscalls/rule.h"

extern const struct policy launcher_policy, supervisor_policy;
