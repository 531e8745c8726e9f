#include "launcher/controls/proxy_network.h"

#include "proto/messages/proxy.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#define BACKLOG 512

static int open_bound(int type, const uint8_t host[4], uint16_t port)
{
    struct sockaddr_in address = { AF_INET, htons(port) };

    memcpy(&address.sin_addr, host, sizeof address.sin_addr);
    auto_fd int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (void *)&address, sizeof address) < 0 || (type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
        return -1;
    return fd_release(&fd);
}

static int open_socket(enum proxy_socket which, const int *earlier)
{
    static const uint8_t loopback[4] = { 127, 0, 0, 1 }, own[4] = SANDBOX_IPV4;

    switch (which) {
    case SOCKET_PROXY:
        return open_bound(SOCK_STREAM, loopback, PROXY_PORT);
    case SOCKET_NAMESPACE:
        return ioctl(earlier[SOCKET_PROXY], SIOCGSKNS);
    case SOCKET_NAMES:
        return open_bound(SOCK_DGRAM, loopback, NAMES_PORT);
    case SOCKET_RELAY:
        return open_bound(SOCK_STREAM, own, RELAY_PORT);
    default:
        return socket(which == SOCKET_RAW_IPV6 ? AF_INET6 : AF_INET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK,
                      IPPROTO_TCP);
    }
}

static int send_sockets(int channel, struct passed_fds *sockets)
{
    const uint32_t type = MESSAGE_PARKED;

    for (; sockets->count < SOCKET_COUNT; sockets->count++) {
        sockets->fds[sockets->count] = open_socket((enum proxy_socket)sockets->count, sockets->fds);
        if (sockets->fds[sockets->count] >= 0)
            continue;
        if (sockets->count != SOCKET_RAW_IPV6 || errno != EAFNOSUPPORT)
            return -1;
        break;
    }
    return channel_send(channel, &type, sizeof type, sockets);
}

/* They travel inside one socket, which is all that the monitor has to hold and pass on. */
int proxy_sockets_make(struct sandbox *sandbox)
{
    struct passed_fds sockets = { 0 };
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return fail(sandbox, REMEDY_HOST, "making a socket pair");
    sandbox->proxy_socket = pair[0];
    int status = send_sockets(pair[1], &sockets) < 0 ? fail(sandbox, REMEDY_HOST, "making the proxy's sockets") : 0;
    passed_fds_close(&sockets);
    sockets =
        (struct passed_fds){ TRUST_FILE_COUNT,
                             { sandbox->trust_files[TRUST_FILE_BUNDLE], sandbox->trust_files[TRUST_FILE_STORE] } };
    if (status == 0 && sandbox->plan.spec.has_secrets &&
        channel_send(pair[1], &(uint32_t){ MESSAGE_SECRETS }, sizeof(uint32_t), &sockets) < 0)
        status = fail(sandbox, REMEDY_HOST, "passing on the files for the proxy's authority");
    fds_close(sandbox->trust_files, sizeof sandbox->trust_files);
    close(pair[1]);
    return status;
}
