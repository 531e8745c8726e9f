#include "proto/kernel/kernel_file.h"

#include <dirent.h>
#include <fcntl.h>

#define STATUS_LINE_BYTES 512 /* the longest that we need is NSpid, with 33 numbers */

int kernel_file_open(int folder, const char *path, int flags)
{
    return openat(folder, path, flags | O_CLOEXEC);
}

ssize_t kernel_fd_read(int fd, char *text, size_t size)
{
    for (size_t used = 0; used < size - 1;) {
        ssize_t got = pread(fd, text + used, size - 1 - used, (off_t)used);
        if (got < 0)
            return -1;
        if (got == 0) {
            text[used] = '\0';
            return (ssize_t)used;
        }
        used += (size_t)got;
    }
    errno = EFBIG;
    return -1;
}

ssize_t kernel_file_read(int folder, const char *path, char *text, size_t size)
{
    auto_fd int fd = kernel_file_open(folder, path, O_RDONLY);
    return fd < 0 ? -1 : kernel_fd_read(fd, text, size);
}

ssize_t kernel_status_read(int fd, char *text, size_t size)
{
    size_t used = 0;
    size_t column = 0;

    for (off_t offset = 0; used < size - 1;) {
        ssize_t got = pread(fd, text + used, size - 1 - used, offset);
        if (got < 0)
            return -1;
        if (got == 0) {
            text[used] = '\0';
            return (ssize_t)used;
        }
        offset += got;
        for (const char *at = text + used, *end = at + got, *next; at < end; at = next) {
            const char *line_end = memchr(at, '\n', (size_t)(end - at));
            size_t kept = MIN((size_t)((line_end ?: end) - at), STATUS_LINE_BYTES - column);

            next = line_end ? line_end + 1 : end;
            memmove(text + used, at, kept);
            used += kept;
            column = line_end ? 0 : column + kept;
            if (line_end)
                text[used++] = '\n';
        }
    }
    errno = EFBIG;
    return -1;
}

ssize_t kernel_status_file_read(int folder, const char *path, char *text, size_t size)
{
    auto_fd int fd = kernel_file_open(folder, path, O_RDONLY);
    return fd < 0 ? -1 : kernel_status_read(fd, text, size);
}

int kernel_file_write(int folder, const char *path, const char *text)
{
    auto_fd int fd = kernel_file_open(folder, path, O_WRONLY);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : 0;
}

const char *kernel_text_field(const char *text, const char *key)
{
    size_t length = strlen(key);
    const char *line = strstr(text, key);

    while (line && line != text && line[-1] != '\n')
        line = strstr(line + 1, key);
    return line ? line + length + strspn(line + length, " \t") : NULL;
}

int kernel_text_number(const char *text, const char *key, int base, uint64_t *out)
{
    const char *field = kernel_text_field(text, key);
    char *end = NULL;
    if (field && *field != '\n' && *field != '-')
        *out = strtoull(field, &end, base);
    if (!end || end == field) {
        errno = EBADMSG;
        return -1;
    }
    return 0;
}

int kernel_fd_number(int fd, const char *key, uint64_t *out)
{
    char text[1024];
    return kernel_fd_read(fd, text, sizeof text) < 0 ? -1 : kernel_text_number(text, key, 10, out);
}

int kernel_file_number(int folder, const char *path, const char *key, uint64_t *out)
{
    auto_fd int fd = kernel_file_open(folder, path, O_RDONLY);
    return fd < 0 ? -1 : kernel_fd_number(fd, key, out);
}

char *kernel_stat_field(const char *stat, int number)
{
    char *at = strrchr(stat, ')'); /* the end of the second, which may hold anything */

    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at;
}

bool status_shows_no_capability(const char *status)
{
    static const char *const sets[] = { "CapInh:", "CapPrm:", "CapEff:", "CapBnd:", "CapAmb:" };
    for (size_t i = 0; i < COUNT(sets); i++) {
        uint64_t bits;
        if (kernel_text_number(status, sets[i], 16, &bits) < 0 || bits != 0)
            return false;
    }
    return true;
}

int kernel_folder_numbers(int folder, int *numbers, size_t max)
{
    _Alignas(struct dirent64) char entries[2048];
    size_t count = 0;
    ssize_t got;
    while ((got = getdents64(folder, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            at += entry->d_reclen;
            if (entry->d_name[0] < '0' || entry->d_name[0] > '9')
                continue;
            if (count == max) {
                errno = EFBIG;
                return -1;
            }
            numbers[count++] = (int)strtol(entry->d_name, NULL, 10);
        }
    }
    return got < 0 ? -1 : (int)count;
}
