#include "daemon/monitor/listener.h"

#include "daemon/common/files.h"
#include "daemon/monitor/service.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#define LOCK_ATTEMPTS 200
#define LOCK_PAUSE_US 5000
#define ORPHAN_ATTEMPTS 100
#define ORPHAN_PATIENCE_MS 2000

/* The core of a daemon that was killed keeps the socket open for a moment, and hangs up on us as it dies. */
static bool is_orphaned(int connection)
{
    struct ucred maker;
    socklen_t size = sizeof maker;

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &maker, &size) == 0 && kill(maker.pid, 0) < 0 &&
           errno == ESRCH && poll(&(struct pollfd){ .fd = connection }, 1, ORPHAN_PATIENCE_MS) == 1;
}

static bool is_live(const struct sockaddr_un *address)
{
    for (int attempt = 1;; attempt++) {
        auto_fd int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (connect(probe, (const void *)address, sizeof *address) < 0)
            return errno == EAGAIN;
        if (attempt == ORPHAN_ATTEMPTS || !is_orphaned(probe))
            return true;
    }
}

static int clear_stale(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat found;

    if (lstat(path, &found) < 0)
        return 0;
    if (!S_ISSOCK(found.st_mode))
        return error_invalid(error, "%s exists and is not a socket; remove it or choose another --socket", path);
    if (is_live(address))
        return error_invalid(error, "another daemon is already listening at %s; stop it or choose another --socket",
                             path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return error_invalid(error, "cannot replace %s: %s", path, strerror(errno));
    return 0;
}

/* Two daemons that start together take turns. Anyone can lock a shared folder, so the wait is bounded. */
static int lock_folder(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (int i = 0; fd >= 0 && i < LOCK_ATTEMPTS && flock(fd, LOCK_EX | LOCK_NB) < 0; i++)
        usleep(LOCK_PAUSE_US);
    return fd;
}

static int bind_socket(struct listener *listener, const char *path, struct error *error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    auto_free char *copy = must(strdup(path));
    const char *folder = dirname(copy);

    if (snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >= (int)sizeof address.sun_path)
        return error_invalid(error, "--socket: a socket's path has %zu bytes at most", sizeof address.sun_path - 1);
    if (folder_make(folder, geteuid() == 0 ? 0755 : 0700, error) < 0)
        return -1;
    UNUSED auto_fd int lock = lock_folder(folder);
    if (clear_stale(&address, error) < 0)
        return -1;

    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t mask = umask(0117);
    int status = bind(listener->fd, (const void *)&address, sizeof address);
    umask(mask);
    if (status < 0 || lstat(path, &listener->file) < 0 || listen(listener->fd, SOMAXCONN) < 0)
        return error_invalid(error, "cannot listen at %s: %s", path, strerror(errno));
    return 0;
}

int listener_open(struct listener *listener, struct options *options, struct error *error)
{
    char *inherited = NULL;

    *listener = (struct listener){ .fd = -1 };
    int activated = service_socket(&listener->fd, &inherited, error);
    if (activated <= 0)
        return activated < 0 ? -1 : bind_socket(listener, options->socket, error);
    free(options->socket);
    options->socket = inherited;
    return 0;
}

void listener_close(struct listener *listener, const struct options *options)
{
    struct stat found;

    if (lstat(options->socket, &found) == 0 && found.st_dev == listener->file.st_dev &&
        found.st_ino == listener->file.st_ino)
        unlink(options->socket);
    fd_drop(&listener->fd);
}
