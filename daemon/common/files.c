#include "daemon/common/files.h"

#include "proto/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

int folder_make(const char *path, mode_t mode, struct error *error)
{
    auto_free char *copy = must(strdup(path));

    for (char *slash = strchr(copy + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(copy, 0755);
        *slash = '/';
    }
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return error_invalid(error, "cannot make %s: %s", path, strerror(errno));
    return 0;
}

int file_replace(int folder, const char *name, mode_t mode, const char *text)
{
    char draft[NAME_MAX + 1];

    (void)snprintf(draft, sizeof draft, "%s.new", name);
    unlinkat(folder, draft, 0);
    auto_fd int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || write_all(fd, text, strlen(text)) < 0 || fdatasync(fd) < 0 ||
        renameat(folder, draft, folder, name) < 0)
        return -1;
    return fsync(folder) < 0 && errno != EINVAL ? -1 : 0;
}
