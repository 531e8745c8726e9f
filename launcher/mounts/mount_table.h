/* The kernel's list of this process's mounts. */
#pragma once

#include "launcher/sandbox/sandbox.h"

#define MOUNT_TABLE "/proc/self/mountinfo"

/* The text, which the next call overwrites; NULL after a failure. */
char *mount_table_read(struct sandbox *sandbox);

/* The number of mounts, if they are exactly those of the layout: its targets and flags, and no propagation. */
int mount_table_check(struct sandbox *sandbox);
