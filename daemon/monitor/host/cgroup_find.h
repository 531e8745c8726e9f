/* Finds the cgroups that the daemon was started in. */
#pragma once

#include "proto/base/error.h"
#include "proto/kernel/cgroup.h"

/* v1 if the memory controller is there, as on hybrid hosts; otherwise v2. No tree is marked as owned yet. */
int cgroup_find_own(struct cgroup_place *out, struct error *error);
