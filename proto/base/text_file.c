/* Whole files, in the encodings that editors save. */
#include "proto/base/text.h"
#include "proto/base/utf8.h"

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

static uint32_t code_unit(const uint8_t *at, bool big_endian)
{
    return (uint32_t)at[!big_endian] << 8 | at[big_endian];
}

static int convert_utf16(struct bytes *text, size_t at, bool big_endian, struct error *error)
{
    if (text->size % 2 != 0)
        return error_invalid(error, "is UTF-16 that ends in half a character; save it as UTF-8");
    uint8_t *converted = must(malloc(text->size / 2 * 3 + 1));
    size_t size = 0;

    for (; at < text->size; at += 2) {
        uint32_t code = code_unit(text->data + at, big_endian);
        if (code >= 0xd800 && code <= 0xdfff) {
            at += 2;
            uint32_t low = at < text->size ? code_unit(text->data + at, big_endian) : 0;
            if (code > 0xdbff || low < 0xdc00 || low > 0xdfff) {
                free(converted);
                return error_invalid(error, "is UTF-16 with a lone surrogate; save it as UTF-8");
            }
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        }
        size += utf8_encode(code, converted + size);
    }
    converted[size] = '\0';
    free(text->data);
    *text = (struct bytes){ converted, size };
    return 0;
}

int text_normalize(struct bytes *text, struct error *error)
{
    const uint8_t *data = text->data;

    if (text->size < 2)
        return 0;
    if (text->size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0) {
        text->size -= 3;
        memmove(text->data, data + 3, text->size);
        text->data[text->size] = '\0';
        return 0;
    }
    if (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0)
        return convert_utf16(text, 2, data[0] == 0xfe, error);
    /* Our files begin with ASCII, so one NUL among the first two bytes gives away UTF-16 that has no mark. */
    if ((data[0] == 0) != (data[1] == 0))
        return convert_utf16(text, 0, data[0] == 0, error);
    return 0;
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
