/* Whole files, in the encodings that editors save. */
#include "proto/base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

const char *file_label(const char *path)
{
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

static int cannot_read(const char *path, struct error *error)
{
    error_invalid(error, "cannot be read: %s", strerror(errno));
    error_prefix(error, "%s", file_label(path));
    return -1;
}

/* An inherited stdin may have been left non-blocking. */
static ssize_t read_some(int fd, void *data, size_t size)
{
    for (;;) {
        ssize_t got = read(fd, data, size);
        if (got >= 0 || (errno != EINTR && errno != EAGAIN))
            return got;
        if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
    }
}

static int read_to_end(int fd, const char *path, size_t max_bytes, struct bytes *out, struct error *error)
{
    size_t size = 0, capacity = 4 * KIB;
    auto_free uint8_t *data = must(malloc(capacity));

    while (size <= max_bytes) {
        if (size == capacity) {
            capacity *= 2;
            data = must(realloc(data, capacity));
        }
        ssize_t got = read_some(fd, data + size, MIN(capacity - size - 1, max_bytes - size) + 1);
        if (got < 0)
            return cannot_read(path, error);
        if (got == 0) {
            data[size] = '\0';
            *out = (struct bytes){ data, size };
            data = NULL;
            return 0;
        }
        size += (size_t)got;
    }
    error_set(error, REASON_TOO_LARGE, "is too large: the most is %zu bytes", max_bytes);
    error_prefix(error, "%s", file_label(path));
    return -1;
}

int file_read(const char *path, size_t max_bytes, struct bytes *out, struct error *error)
{
    *out = (struct bytes){ 0 };
    if (strcmp(path, "-") == 0)
        return read_to_end(STDIN_FILENO, path, max_bytes, out, error);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? cannot_read(path, error) : read_to_end(fd, path, max_bytes, out, error);
}

static int normalize_or_drop(const char *path, struct bytes *text, struct error *error)
{
    if (text_normalize(text, error) == 0)
        return 0;
    free(text->data);
    *text = (struct bytes){ 0 };
    return error_prefix(error, "%s", file_label(path));
}

int text_read_file(const char *path, size_t max_bytes, struct bytes *out, struct error *error)
{
    return file_read(path, max_bytes, out, error) < 0 ? -1 : normalize_or_drop(path, out, error);
}

int text_read_regular_file(const char *path, size_t max_bytes, struct bytes *out, struct error *error)
{
    struct stat status;
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    *out = (struct bytes){ 0 };
    if (fd < 0 || fstat(fd, &status) < 0)
        return cannot_read(path, error);
    if (!S_ISREG(status.st_mode))
        return error_invalid(error, "%s: is not a regular file", path);
    return read_to_end(fd, path, max_bytes, out, error) < 0 ? -1 : normalize_or_drop(path, out, error);
}

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const uint8_t *)data + done, size - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN) /* whoever shares the descriptor may have made it non-blocking */
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}
