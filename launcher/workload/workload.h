/* The process that confines itself, measures, and only then reads the task and becomes it. */
#pragma once

#include "launcher/sandbox/sandbox.h"

struct exec_failure {
    uint32_t type, step;
    int32_t errnum;
};

_Noreturn void workload_main(struct sandbox *sandbox);
