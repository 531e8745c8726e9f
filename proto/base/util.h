/* Scope-owned resources and the few macros that every folder uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))

/* Keeps errno, so that a caller can still report the failure that ended the scope. */
static inline void fd_drop(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int fd_release(int *fd)
{
    int kept = *fd;
    *fd = -1;
    return kept;
}

static inline void memory_drop(void *pointer)
{
    free(*(void **)pointer);
}

#define auto_fd __attribute__((cleanup(fd_drop)))
#define auto_free __attribute__((cleanup(memory_drop)))

/* Every input is bounded, so a failed allocation means that the host is beyond our help. */
static inline void *must(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

static inline uint64_t monotonic_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* The part of `path` below `folder` ("" if they are equal), or NULL. Compares text: both must be normalized. */
static inline const char *path_below(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    return path + length + (path[length] == '/');
}

struct bytes {
    uint8_t *data;
    size_t size;
};
