#include "fleet/gateway/listener.h"

#include "fleet/net/lines.h"

#include <sys/socket.h>
#include <sys/stat.h>

static int remove_stale(const char *path, struct error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_invalid(error, "--listen: %s is there already, and is no socket", path);
    auto_fd int other = unix_connect(path, error);
    if (other >= 0 || errno != ECONNREFUSED)
        return error_invalid(error, "--listen: something listens at %s already", path);
    unlink(path);
    return 0;
}

int listener_open(const char *path, struct error *error)
{
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;

    if (unix_address(path, &address, error) < 0)
        return error_prefix(error, "--listen");
    if (remove_stale(path, error) < 0)
        return -1;
    mode_t mask = umask(0117);
    bool listens = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0;
    umask(mask);
    return listens ? fd_release(&fd) : error_invalid(error, "--listen: %s: %s", path, strerror(errno));
}
