/* The state folder, which one daemon has to itself. */
#pragma once

#include "proto/base/error.h"

/* Makes a folder and any that are missing above it. */
int folder_make(const char *path, mode_t mode, struct error *error);

/* Makes and locks the folder, and returns the descriptor that holds the lock. */
int state_open(const char *folder, struct error *error);

/* Puts `text` in place of a file in the open folder, whole or not at all, and durably. Returns -1 with errno. */
int state_replace_file(int folder, const char *name, mode_t mode, const char *text);

/* The audience kept in the folder, made up at first start. The caller frees it. */
char *state_audience(const char *folder, struct error *error);
