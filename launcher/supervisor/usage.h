/* What the workload has used: from its cgroup, or by adding up its processes where there is none. */
#pragma once

#include "launcher/sandbox/sandbox.h"

uint64_t usage_cpu_us(const struct sandbox *sandbox);
uint64_t usage_memory_peak(const struct sandbox *sandbox);
uint64_t usage_forks_refused(const struct sandbox *sandbox);
bool usage_hit_memory_limit(const struct sandbox *sandbox);
bool usage_scratch_is_full(void);
