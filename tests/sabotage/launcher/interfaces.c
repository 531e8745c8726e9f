/*
 * Puts interfaces in each new network namespace, as a tunnel driver does: plant:down_interface, plant:up_interface.
 * With break:untouched, the launcher takes any used namespace for a clean one.
 */
#include "launcher/controls/used_network.h"
#include "tests/sabotage/launcher/faults.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

WRAPPED(unshare);
WRAPPED(used_network_trace);

static void add_veth_pair(unsigned flags)
{
    const struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr info, kind;
        char name[8];
    } request = { { sizeof request, RTM_NEWLINK, NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK },
                  { .ifi_flags = flags, .ifi_change = flags },
                  { RTA_LENGTH(RTA_LENGTH(sizeof request.name)), IFLA_LINKINFO },
                  { RTA_LENGTH(sizeof request.name), IFLA_INFO_KIND },
                  "veth" };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } answer = { 0 };

    auto_fd int route = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    require(send(route, &request, sizeof request, 0) > 0 && recv(route, &answer, sizeof answer, 0) > 0, "netlink");
    errno = -answer.outcome.error;
    require(errno == 0, "adding an interface");
}

int __wrap_unshare(int flags)
{
    int status = __real_unshare(flags);

    if (flags == CLONE_NEWNET && has_fault("plant", "down_interface"))
        add_veth_pair(0);
    if (flags == CLONE_NEWNET && has_fault("plant", "up_interface"))
        add_veth_pair(IFF_UP);
    return status;
}

/* Only the launcher expects no socket of its own. */
const char *__wrap_used_network_trace(unsigned own_sockets)
{
    return own_sockets == 0 && has_fault("break", "untouched") ? NULL : __real_used_network_trace(own_sockets);
}

void plant_used_network(struct sandbox *sandbox)
{
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    const struct sockaddr_in nobody = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
    auto_fd int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

    require(__real_unshare(CLONE_NEWNET) == 0, "making an earlier run's namespace");
    auto_fd int sender = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    fd_drop(&sandbox->given.used_network);
    sandbox->given.used_network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    require(ioctl(sender, SIOCSIFFLAGS, &loopback) == 0 &&
                sendto(sender, "x", 1, 0, (const void *)&nobody, sizeof nobody) == 1 && setns(home, CLONE_NEWNET) == 0,
            "leaving traffic in it");
}
