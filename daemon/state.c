#include "daemon/state.h"

#include "proto/base/locations.h"
#include "proto/base/text.h"
#include "proto/base/utf8.h"
#include "proto/wire/request.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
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

int state_open(const char *folder, struct error *error)
{
    if (folder_make(folder, 0700, error) < 0)
        return -1;
    auto_fd int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_invalid(error, "cannot open %s: %s", folder, strerror(errno));
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return error_invalid(error, "another daemon is using %s; give this one its own --state-dir", folder);
    return fd_release(&fd);
}

int state_replace_file(int folder, const char *name, mode_t mode, const char *text)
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

/* The random part keeps a request for one daemon from being good at another on a host of the same name. */
static int write_audience(const char *folder, const char *path, struct error *error)
{
    char host[HOST_NAME_MAX + 1] = "";
    auto_free char *draft = path_join(folder, "audience.new");

    gethostname(host, sizeof host - 1);
    utf8_make_printable(host);
    auto_fd int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0 || dprintf(fd, "%s-%08x\n", host, randombytes_random()) < 0 || fsync(fd) < 0 || rename(draft, path) < 0)
        return error_invalid(error, "cannot write %s: %s", path, strerror(errno));
    return 0;
}

char *state_audience(const char *folder, struct error *error)
{
    auto_free char *path = path_join(folder, "audience");
    struct bytes text;

    if ((access(path, F_OK) < 0 && write_audience(folder, path, error) < 0) ||
        text_read_file(path, AUDIENCE_MAX_BYTES, &text, error) < 0)
        return NULL;
    char *audience = (char *)text.data;
    audience[strcspn(audience, "\r\n")] = '\0';
    if (*audience && utf8_is_printable(audience, strlen(audience)))
        return audience;
    free(audience);
    error_invalid(error, "%s holds no audience; remove it to have a new one made", path);
    return NULL;
}
