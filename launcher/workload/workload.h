/* The process that confines itself, measures, and only then reads the task and becomes it. */
#pragma once

#include "launcher/sandbox/sandbox.h"

_Noreturn void workload_main(struct sandbox *sandbox);
