/*
 * A loaded configuration in a file, which is how a reload reaches the core: it may not read the folder itself. Both
 * ends are one program, and the reader trusts the writer.
 */
#pragma once

#include "daemon/config/config.h"

/* Returns -1 with errno. */
int snapshot_write(int file, const struct config *config);
struct config *snapshot_read(int file);
