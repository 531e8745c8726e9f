/* Files and values as people write them. */
#pragma once

#include "proto/base/error.h"
#include "proto/base/text_encoding.h"

/* Reads a file whole ("-" is stdin). The caller frees out->data, which ends in an extra NUL. Errors name the path. */
int file_read(const char *path, size_t max_bytes, struct bytes *out, struct error *error);

/* What messages call `path`: "-" is "stdin". */
const char *file_label(const char *path);

/* file_read, then text_normalize. */
int text_read_file(const char *path, size_t max_bytes, struct bytes *out, struct error *error);

/* The same, but refuses whatever is not a regular file, so it never waits on a FIFO or a terminal. */
int text_read_regular_file(const char *path, size_t max_bytes, struct bytes *out, struct error *error);

/* Writes everything to a blocking descriptor, or returns -1 with errno. */
int write_all(int fd, const void *data, size_t size);

/* The entry of the NULL-ended `names` that `word` most likely meant, or NULL if none is near. */
const char *text_nearest(const char *word, const char *const *names);

/* "2s", "500ms", "1.5m", "1h"; a bare number counts `bare_unit_ms`. */
int duration_parse(const char *text, uint64_t bare_unit_ms, uint64_t *ms, struct error *error);

/* "256M", "1GiB", "64 kb", "1.5G"; every unit is a power of 1,024 and a bare number is bytes. */
int size_parse(const char *text, uint64_t *bytes, struct error *error);
