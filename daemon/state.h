/* The state folder, which one daemon has to itself. */
#pragma once

#include "proto/fault.h"

/* Makes a folder and any that are missing above it. */
int folder_make(const char *path, mode_t mode, struct fault *fault);

/* Makes and locks the folder, and returns the descriptor that holds the lock. */
int state_open(const char *folder, struct fault *fault);

/* The audience kept in the folder, made up at first start. The caller frees it. */
char *state_audience(const char *folder, struct fault *fault);
