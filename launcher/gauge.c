#include "launcher/gauge.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>

static struct gauge {
    int fd;
    char path[GAUGE_PATH_BYTES];
} gauges[20];
static size_t count;

void gauge_open(const char *path)
{
    size_t bytes = strlen(path) + 1;

    if (count == COUNT(gauges) || bytes > GAUGE_PATH_BYTES)
        return;
    gauges[count].fd = open(path, O_RDONLY | O_CLOEXEC);
    memcpy(gauges[count++].path, path, bytes);
}

int gauge_take(const char *path)
{
    for (struct gauge *gauge = gauges; gauge < gauges + count; gauge++)
        if (gauge->fd >= 0 && strcmp(gauge->path, path) == 0)
            return fd_release(&gauge->fd);
    return open(path, O_RDONLY | O_CLOEXEC);
}

ssize_t gauge_read(const char *path, char *text, size_t size)
{
    auto_fd int fd = gauge_take(path);
    return fd < 0 ? -1 : kernel_fd_read(fd, text, size);
}

int gauge_number(const char *path, uint64_t *out)
{
    auto_fd int fd = gauge_take(path);
    return fd < 0 ? -1 : kernel_fd_number(fd, "", out);
}

void gauges_close(void)
{
    while (count > 0)
        fd_drop(&gauges[--count].fd);
}
