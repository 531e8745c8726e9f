/* The gateway's socket. */
#pragma once

#include "proto/base/error.h"

/* Mode 0660, as a daemon's. It replaces a socket at which nobody listens, and nothing else. */
int listener_open(const char *path, struct error *error);
