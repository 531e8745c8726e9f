#include "proxy/route.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

int routes_open(void)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
}

/* The kernel answers within the send, so the answer never has to be waited for. */
enum route route_to(int routes, const struct address *address)
{
    static uint32_t sequence;
    const uint8_t *ipv4 = address_ipv4(address);
    size_t size = ipv4 ? 4 : sizeof address->bytes;
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        uint8_t address[sizeof address->bytes];
    } message = {
        .header = { .nlmsg_len = (uint32_t)(sizeof message - sizeof message.address + size),
                    .nlmsg_type = RTM_GETROUTE,
                    .nlmsg_flags = NLM_F_REQUEST,
                    .nlmsg_seq = ++sequence },
        .route = { .rtm_family = ipv4 ? AF_INET : AF_INET6, .rtm_dst_len = (uint8_t)(size * 8) },
        .attribute = { .rta_len = (uint16_t)RTA_LENGTH(size), .rta_type = RTA_DST },
    };

    memcpy(message.address, ipv4 ? ipv4 : address->bytes, size);
    if (send(routes, &message, message.header.nlmsg_len, 0) < 0)
        return ROUTE_NONE;
    do {
        if (recv(routes, &message, sizeof message, 0) < (ssize_t)NLMSG_LENGTH(sizeof message.route))
            return ROUTE_NONE;
    } while (message.header.nlmsg_seq != sequence);
    if (message.header.nlmsg_type != RTM_NEWROUTE)
        return ROUTE_NONE;
    return message.route.rtm_type == RTN_UNICAST ? ROUTE_AWAY : ROUTE_HERE;
}
