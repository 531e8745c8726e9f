/* The calls that launcher, supervisor and sweeper still make once they are confined. Any other fails with ENOSYS. */
#pragma once

#include "launcher/syscalls/rule.h"

extern const struct policy launcher_policy, supervisor_policy, sweeper_policy;
