/* Sets of processors, written as the kernel writes them: "0,2-5". */
#pragma once

#include "proto/base/util.h"

#include <sched.h>

#define CPUS_TEXT_BYTES (CPU_SETSIZE * 4)

bool cpus_parse(const char *text, cpu_set_t *out);
/* The next call overwrites it. */
const char *cpus_text(const cpu_set_t *cpus);
