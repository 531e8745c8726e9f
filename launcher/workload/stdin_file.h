/* In the confined workload: a file of the sandbox as stdin. */
#pragma once

#include "proto/messages/report.h"

struct moment {
    uint64_t wall_us, cpu_us;
};

struct moment moment_now(void);

/*
 * Returns -1 with errno, which is ESPIPE for anything but a regular file or a folder, EFBIG for one that is too large,
 * and ETIME if hashing it would be charged to the program. `began` is when the work on the task's files did.
 */
int stdin_file_open(const char *path, struct moment began, struct stdin_file *out);
