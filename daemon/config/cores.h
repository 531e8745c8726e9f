/* The host's processors: how many defaults scale with, and which ones sandboxes can be pinned to. */
#pragma once

#include "proto/base/error.h"
#include "proto/base/util.h"
#include "proto/scope/cpus.h"

/* Asked once: the C library reads a file for the answer, and a reload must judge a run as its admission did. */
uint32_t online_cores(void);

/* Once, at start. Moves this process, and so all that it starts, off the reserved ones, of which there may be none. */
int cores_reserve(const cpu_set_t *reserved, struct error *error);
bool cores_are_reserved(void);
/* The reserved ones, or else all that the daemon may use. */
const cpu_set_t *pinnable_cores(void);
