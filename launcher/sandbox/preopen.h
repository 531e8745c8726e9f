/*
 * The kernel's files that measurements read. They are opened before the sandbox parks, so that no request waits for the
 * look-ups. Nothing is read until the measurement, and the kernel writes the text then.
 */
#pragma once

#include "proto/base/util.h"

#define PREOPEN_PATH_BYTES 160

/* A file that cannot be opened now is tried again by the reading, which then has the cause to report. */
void preopen(const char *path);

/* A descriptor for the caller to close: the one opened ahead, or else a new one. */
int preopened_take(const char *path);

/* As kernel_file_read and kernel_file_number. */
ssize_t preopened_read(const char *path, char *text, size_t size);
int preopened_number(const char *path, uint64_t *out);

void preopened_close(void);
