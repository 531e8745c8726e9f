/*
 * Only what exists can be mounted on, so a protected path that is missing gets an empty folder, a *placeholder*. The
 * sweeper is a process that outlives the sandbox, and even the daemon, to take those away. Sandboxes that share one
 * each hold a lock on it, and the last removes it.
 */
#pragma once

#include "launcher/sandbox/sandbox.h"

/* In the launcher, before it holds anything else. */
void sweeper_start(struct sandbox *sandbox);

/* In the supervisor. Each returns -1 with errno. */
int sweeper_greet(const struct sandbox *sandbox);
/* Makes `name` if it is missing, and takes a share in it if it is a placeholder. */
int sweeper_hold(struct sandbox *sandbox, int parent, const char *name);
