#include "proxy/dial.h"

#include "proxy/route.h"

#include <event2/dns.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#define ATTEMPT_MS 4000 /* while there is another address to try */
#define LAST_ATTEMPT_MS 30000
#define UNSENT_MAX_BYTES (128 * 1024)

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct evdns_base *resolver_open(struct event_base *base)
{
    struct evdns_base *resolver = evdns_base_new(base, 0);

    if (!resolver)
        return NULL;
    /* Without DNS_OPTION_SEARCH: a search domain would turn the name that was checked into another. */
    evdns_base_resolv_conf_parse(resolver, DNS_OPTION_NAMESERVERS | DNS_OPTION_MISC | DNS_OPTION_HOSTSFILE,
                                 "/etc/resolv.conf");
    evdns_base_set_option(resolver, "randomize-case", "0");  /* some servers do not echo it */
    evdns_base_set_option(resolver, "max-inflight", "1024"); /* both queries of every look-up, so that none queues */
    evdns_base_set_option(resolver, "getaddrinfo-allow-skew", "1");
    /* libevent probes a silent server by asking for a name of its own choosing. An hour is the most it will wait. */
    evdns_base_set_option(resolver, "initial-probe-timeout", "3600");
    return resolver;
}

static void finish(struct dial *dial, enum dial_state state)
{
    dial->state = state;
    event_active(dial->done, EV_TIMEOUT, 0);
}

/* Notes why, if not. A NAT64 or 6to4 address is judged by the IPv4 address inside it too. */
static bool may_connect(struct dial *dial, const struct address *address)
{
    struct destination literal = destination_from_address(address, dial->port);
    struct address inner = address_unwrap(address);
    enum address_class class = address_classify(address);

    if (proxy_allows(dial->proxy, &literal))
        return true;
    if (class == ADDRESS_PUBLIC) {
        enum route route = route_to(dial->proxy->routes, address);
        if (route != ROUTE_HERE && route_to(dial->proxy->routes, &inner) != ROUTE_HERE) {
            if (route == ROUTE_NONE && dial->errnum == 0)
                dial->errnum = ENETUNREACH;
            return route == ROUTE_AWAY;
        }
        class = ADDRESS_OWN;
    }
    if (dial->refused_class == ADDRESS_PUBLIC) {
        dial->refused = *address;
        dial->refused_class = class;
    }
    return false;
}

static int start_connecting(const struct address *address, uint16_t port)
{
    const uint8_t *ipv4 = address_ipv4(address);
    union socket_address peer = { .ipv6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) } };

    if (ipv4) {
        peer.ipv4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
        memcpy(&peer.ipv4.sin_addr, ipv4, sizeof peer.ipv4.sin_addr);
    } else {
        memcpy(&peer.ipv6.sin6_addr, address->bytes, sizeof address->bytes);
    }
    auto_fd int fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, &peer.any, ipv4 ? sizeof peer.ipv4 : sizeof peer.ipv6) < 0 && errno != EINPROGRESS))
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ UNSENT_MAX_BYTES }, sizeof(int));
    return fd_release(&fd);
}

static void on_attempt(evutil_socket_t fd, short kinds, void *context);

static void try_next(struct dial *dial)
{
    dial->state = DIAL_CONNECTING;
    while (dial->tried < dial->count) {
        const struct address *address = &dial->addresses[dial->tried++];
        if (!may_connect(dial, address))
            continue;
        dial->socket = start_connecting(address, dial->port);
        if (dial->socket < 0) {
            dial->errnum = errno;
            continue;
        }
        dial->attempt = must(event_new(dial->proxy->base, dial->socket, EV_WRITE, on_attempt, dial));
        timer_start(dial->attempt, dial->tried < dial->count ? ATTEMPT_MS : LAST_ATTEMPT_MS);
        return;
    }
    finish(dial, dial->errnum ? DIAL_FAILED : dial->count > 0 ? DIAL_FORBIDDEN : DIAL_UNRESOLVED);
}

static void on_attempt(evutil_socket_t fd, short kinds, void *context)
{
    struct dial *dial = context;

    dial->errnum = ETIMEDOUT;
    if (kinds & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &dial->errnum, &(socklen_t){ sizeof dial->errnum });
    event_drop(&dial->attempt);
    if (dial->errnum == 0) {
        finish(dial, DIAL_CONNECTED);
        return;
    }
    fd_drop(&dial->socket);
    try_next(dial);
}

static void add_addresses(struct dial *dial, const struct evutil_addrinfo *answer, int family, size_t up_to)
{
    for (; answer && dial->count < up_to; answer = answer->ai_next) {
        union socket_address found = { .ipv6 = { 0 } };
        if (answer->ai_family != family)
            continue;
        memcpy(&found, answer->ai_addr, MIN(answer->ai_addrlen, sizeof found));
        if (family == AF_INET)
            dial->addresses[dial->count++] = address_from_ipv4(&found.ipv4.sin_addr);
        else
            memcpy(&dial->addresses[dial->count++], &found.ipv6.sin6_addr, sizeof(struct address));
    }
}

static void on_resolved(UNUSED int status, struct evutil_addrinfo *answer, void *context)
{
    struct dial *dial = context;

    dial->proxy->lookups--;
    add_addresses(dial, answer, AF_INET, DIAL_MAX_ADDRESSES / 2);
    add_addresses(dial, answer, AF_INET6, DIAL_MAX_ADDRESSES);
    if (answer)
        evutil_freeaddrinfo(answer);
    if (dial->done)
        try_next(dial);
    else
        free(dial);
}

struct dial *dial_start(struct proxy *proxy, const struct destination *target, struct event *done)
{
    const struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP };
    struct dial *dial = must(malloc(sizeof *dial));

    *dial = (struct dial){ .proxy = proxy, .done = done, .port = target->port, .socket = -1 };
    if (target->kind == HOST_ADDRESS) {
        dial->addresses[dial->count++] = target->address;
        try_next(dial);
    } else if (proxy->lookups < 2 * PROXY_MAX_CONNECTIONS) { /* a look-up can outlast its connection */
        proxy->lookups++;
        evdns_getaddrinfo(proxy->resolver, target->name, NULL, &hints, on_resolved, dial);
    } else {
        finish(dial, DIAL_UNRESOLVED);
    }
    return dial;
}

void dial_drop(struct dial **owned)
{
    struct dial *dial = *owned;

    *owned = NULL;
    if (!dial)
        return;
    dial->done = NULL;
    event_drop(&dial->attempt);
    fd_drop(&dial->socket);
    if (dial->state != DIAL_RESOLVING)
        free(dial);
}
