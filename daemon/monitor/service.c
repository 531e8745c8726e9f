#include "daemon/monitor/service.h"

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

void service_alive(void)
{
    sd_notify(0, "WATCHDOG=1");
}

uint64_t service_watchdog_ms(void)
{
    uint64_t interval_us;

    return sd_watchdog_enabled(0, &interval_us) > 0 ? MAX(interval_us / 3000, 1) : 0;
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
