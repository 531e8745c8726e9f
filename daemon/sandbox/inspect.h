/* The daemon's own check of a sandbox, from outside and in /proc. It takes the launcher's word for nothing. */
#pragma once

#include "daemon/sandbox/box.h"

/* Takes the pidfds of supervisor and workload into the box, if they are the processes that they should be. */
int inspect_parked(struct box *box, struct passed_fds *passed, struct error *error);

/* The part of inspect_ready that must hold from PARKED on. */
int inspect_waiting(const struct box *box, struct error *error);

/* Whether READY lists every control, and the waiting processes are as confined as it says. */
int inspect_ready(const struct box *box, const struct ready *ready, struct error *error);

/* Whether a proxy has the `id` that it was given (0: the daemon's own), no privileges and a filter. */
int inspect_proxy(const struct box *box, const struct witness *proxy, uid_t id, struct error *error);

bool witness_is_alive(const struct witness *witness);
