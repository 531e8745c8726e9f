/* The one place where a task leaves the core, through a pipe that the core has only after the monitor's check. */
#pragma once

#include "daemon/core/command/feeder.h"
#include "daemon/core/sandbox/sandbox.h"

/* Starts the supervisor's clock, and then the feeder. Returns when the clock started. */
uint64_t task_release(struct task *task, struct sandbox *sandbox, struct feeder *feeder);
