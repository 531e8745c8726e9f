/* The kernel's list of this process's mounts. */
#pragma once

#include "launcher/sandbox/sandbox.h"

#define MOUNT_TABLE "/proc/self/mountinfo"

/* Whether anything is mounted beneath that path; -1 after a failure. */
int mount_table_has_beneath(struct sandbox *sandbox, const char *path);

/* The number of mounts, if they are exactly those of the layout: its targets and flags, and no propagation. */
int mount_table_check(struct sandbox *sandbox);
/* Whether something is still mounted on each hidden and protected path. */
bool mount_table_has_guards(struct sandbox *sandbox);
