/* Starts a launcher. */
#pragma once

#include "daemon/monitor/sandbox/inspect.h"
#include "proto/messages/monitor.h"

/* Fills in `family->launcher` and our `ends`, which the caller closes even after an error. */
int spawn_launcher(struct family *family, const struct sandbox_spec *spec, const struct plan_fds *fds,
                   int ends[HANDOVER_COUNT], struct error *error);

/* Only the pipes, channel and eventfd of a sandbox. The caller closes both sides, but for theirs[FD_FLUSHED]. */
int spawn_open_ends(int ours[HANDOVER_COUNT], int theirs[FD_HANDED_COUNT]);
