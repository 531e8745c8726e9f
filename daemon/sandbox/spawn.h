/* Starts a launcher. */
#pragma once

#include "daemon/sandbox/box.h"

/* Fills in the box's launcher, channel, pipes and what its plan said. The plan is sent; nothing of a task is. */
int spawn_launcher(struct box *box, const struct sandbox_spec *spec, struct error *error);
