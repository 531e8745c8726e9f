/* In the confined workload: a file of the sandbox as stdin. */
#pragma once

#include "proto/messages/report.h"

/* Returns -1 with errno, which is ESPIPE for anything but a regular file or a folder. */
int stdin_file_open(const char *path, struct stdin_file *out);
