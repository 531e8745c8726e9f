/* Making the daemon's own folders and files. */
#pragma once

#include "proto/base/error.h"

/* Makes a folder and any that are missing above it. */
int folder_make(const char *path, mode_t mode, struct error *error);

/* Puts `text` in place of a file in the open folder, whole or not at all, and durably. Returns -1 with errno. */
int file_replace(int folder, const char *name, mode_t mode, const char *text);
