/* The core: holds the socket and does all that needs no privilege. */
#pragma once

#include "daemon/core/confine/setup.h"

/* In the confined process. Serves until the monitor says to stop and the runs have ended. */
int core_run(struct core_setup *setup, struct error *error);
