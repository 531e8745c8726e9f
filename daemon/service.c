#include "daemon/service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

void service_ready(void)
{
    sd_notify(0, "READY=1");
}

void service_reloading(void)
{
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_us());
}

void service_stopping(void)
{
    sd_notify(0, "STOPPING=1");
}

static void on_watchdog(UNUSED evutil_socket_t fd, UNUSED short kinds, UNUSED void *context)
{
    sd_notify(0, "WATCHDOG=1");
}

struct event *service_watchdog(struct event_base *base)
{
    uint64_t interval_us;

    if (sd_watchdog_enabled(0, &interval_us) <= 0)
        return NULL;
    struct event *timer = must(event_new(base, -1, EV_PERSIST, on_watchdog, NULL));
    timer_start(timer, MAX(interval_us / 3000, 1));
    return timer;
}

int service_socket(int *fd, char **path, struct error *error)
{
    struct sockaddr_un address = { 0 };
    socklen_t size = sizeof address;
    int count = sd_listen_fds(1);

    if (count == 0)
        return 0;
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        getsockname(SD_LISTEN_FDS_START, (void *)&address, &size) < 0 || !address.sun_path[0] ||
        fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK) < 0)
        return error_invalid(error, "socket activation must pass one listening Unix stream socket that has a path");
    *fd = SD_LISTEN_FDS_START;
    *path = must(strndup(address.sun_path, sizeof address.sun_path));
    return 1;
}
