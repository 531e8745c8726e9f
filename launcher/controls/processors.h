/* The processors that a workload runs on. They are a part of the control `rlimits`. */
#pragma once

#include "launcher/sandbox/sandbox.h"

/* Most libraries count processors by a file, so a pinned sandbox gets its own. */
int processors_show(struct sandbox *sandbox);
/* Before the syscall filter, which makes it final. */
int processors_pin(struct sandbox *sandbox);
int processors_measure(struct sandbox *sandbox);
