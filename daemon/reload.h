/* SIGHUP: new keys, grants and settings, applied to the runs that are already there too. */
#pragma once

#include "daemon/daemon.h"

/* Any mistake in the folder keeps the old configuration whole, and is logged. */
void reload(struct daemon *daemon);
