#include "daemon/rpc/listener.h"

#include "daemon/rpc/connection.h"
#include "daemon/service.h"
#include "daemon/state.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define ACCEPT_PAUSE_MS 50
#define LOCK_ATTEMPTS 200
#define LOCK_PAUSE_US 5000

struct listener {
    struct daemon *daemon;
    int fd;
    struct stat file; /* of the socket that we bound, so as never to remove a successor's */
    struct event *readable, *pause;
};

static int clear_stale(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat found;

    if (lstat(path, &found) < 0)
        return 0;
    if (!S_ISSOCK(found.st_mode))
        return error_invalid(error, "%s exists and is not a socket; remove it or choose another --socket", path);
    auto_fd int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, (const void *)address, sizeof *address) == 0 || errno == EAGAIN)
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

static void on_pause_over(EVENT_ARGUMENTS(context))
{
    listener_start(context);
}

/* When there is no room, clients wait in the backlog and the loop does not spin on them. */
static void on_readable(EVENT_ARGUMENTS(context))
{
    struct listener *listener = context;

    if (connections_make_room(listener->daemon->connections)) {
        int client = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client >= 0)
            connection_open(listener->daemon, client);
        if (client >= 0 || errno == EAGAIN || errno == ECONNABORTED)
            return;
    }
    event_del(listener->readable);
    timer_start(listener->pause, ACCEPT_PAUSE_MS);
}

struct listener *listener_open(struct daemon *daemon, struct error *error)
{
    struct listener *listener = must(calloc(1, sizeof *listener));
    char *inherited = NULL;

    listener->daemon = daemon;
    listener->fd = -1;
    int activated = service_socket(&listener->fd, &inherited, error);
    if (activated > 0) {
        free(daemon->options.socket);
        daemon->options.socket = inherited;
    }
    if (activated < 0 || (activated == 0 && bind_socket(listener, daemon->options.socket, error) < 0)) {
        listener_close(listener);
        return NULL;
    }
    listener->readable = must(event_new(daemon->base, listener->fd, EV_READ | EV_PERSIST, on_readable, listener));
    listener->pause = must(evtimer_new(daemon->base, on_pause_over, listener));
    return listener;
}

void listener_start(struct listener *listener)
{
    event_add(listener->readable, NULL);
}

void listener_close(struct listener *listener)
{
    struct stat found;

    if (!listener)
        return;
    const char *path = listener->daemon->options.socket;
    if (lstat(path, &found) == 0 && found.st_dev == listener->file.st_dev && found.st_ino == listener->file.st_ino)
        unlink(path);
    event_drop(&listener->readable);
    event_drop(&listener->pause);
    fd_drop(&listener->fd);
    free(listener);
}
