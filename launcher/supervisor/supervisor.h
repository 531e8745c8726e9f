/* Pid 1 of a sandbox: builds it, starts the clock at release, reaps, and says how the workload ended. */
#pragma once

#include "launcher/sandbox/sandbox.h"

_Noreturn void supervisor_main(struct sandbox *sandbox);
