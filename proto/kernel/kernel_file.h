/* The small text files of /proc and cgroupfs. Each returns -1 with errno. */
#pragma once

#include "proto/base/util.h"

int kernel_file_open(int folder, const char *path, int flags);

/* Reads from the start and adds a NUL; a file that does not fit is EFBIG. */
ssize_t kernel_fd_read(int fd, char *text, size_t size);
ssize_t kernel_file_read(int folder, const char *path, char *text, size_t size);

/* The same for /proc/PID/status, but with long lines cut short: it lists a user's groups, and there can be 65,536. */
ssize_t kernel_status_read(int fd, char *text, size_t size);
ssize_t kernel_status_file_read(int folder, const char *path, char *text, size_t size);

int kernel_file_write(int folder, const char *path, const char *text);

/* What follows `key` and its blanks on the line that `key` begins, or NULL. */
const char *kernel_text_field(const char *text, const char *key);

/* The number in that field; with an empty key, the file's only number. */
int kernel_text_number(const char *text, const char *key, int base, uint64_t *out);
int kernel_fd_number(int fd, const char *key, uint64_t *out);
int kernel_file_number(int folder, const char *path, const char *key, uint64_t *out);

/* Where a field of /proc/PID/stat begins, as proc(5) numbers them, or NULL. Only for those after the name. */
char *kernel_stat_field(const char *stat, int number);

/* Whether /proc/PID/status shows all five capability sets, each empty. */
bool status_shows_no_capability(const char *status);

/* Fills `numbers` with the numeric names in an open folder, such as /proc/PID/fd. More than `max` is EFBIG. */
int kernel_folder_numbers(int folder, int *numbers, size_t max);
