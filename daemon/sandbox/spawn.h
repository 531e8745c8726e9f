/* Starts a launcher. */
#pragma once

#include "daemon/sandbox/box.h"

/* Fills in the box's launcher, channel, pipes and what its plan said. The plan is sent; nothing of a task is. */
int spawn_launcher(struct box *box, const struct shape *shape, struct fault *fault);

/* Runs the program at FD_PROGRAM in a session of its own, with no environment and `fds` as its only descriptors. */
pid_t spawn_program(char *name, const int fds[FD_HANDED_COUNT]);
