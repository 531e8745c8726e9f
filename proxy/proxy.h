/* The state that the proxy's parts share. */
#pragma once

#include "proto/base/events.h"
#include "proto/messages/proxy.h"
#include "proxy/parse/address_class.h"

#define PROXY_MAX_CONNECTIONS 256

struct listener {
    struct proxy *proxy;
    const struct destination *rule; /* where its connections go; NULL if each says so itself */
    int fd;
    struct event *accepting;
};

struct body;
struct connection;

/* What proxy/secret adds, in a program of its own so that the other links no TLS library. */
struct secret_calls {
    void (*open)(struct proxy *proxy);  /* while it has the daemon's ids */
    void (*start)(struct proxy *proxy); /* once it has its own, and can leave no core dump */
    /* Whether a plain request for the connection's target is for `take` to pass on. */
    bool (*wants_request)(const struct connection *connection);
    /* The same for a tunnel whose first bytes are that ClientHello or, with NULL, no TLS. */
    bool (*wants_tunnel)(const struct connection *connection, const struct destination *hello);
    void (*take)(struct connection *connection, const struct destination *hello);
    bool (*step)(struct connection *connection); /* a whole round of PHASE_SECRET */
    /* These look for stand-ins in what is passed on unchanged. `body` is as it was before the bytes, or NULL. */
    void (*watch_head)(struct connection *connection, const void *data, size_t size);
    void (*watch)(struct connection *connection, const struct body *body, const void *data, size_t size);
    void (*forget)(struct connection *connection);
};

struct proxy {
    const struct secret_calls *secrets; /* NULL if the sandbox has none */
    struct event_base *base;
    struct evdns_base *resolver;
    int sockets[SOCKET_COUNT];
    struct listener listeners[1 + SCOPE_MAX_HOSTS];
    size_t listener_count;
    struct proxy_stats *stats;
    int routes;  /* asks the kernel where an address leads */
    int pipe[2]; /* carries bytes from socket to socket, and is empty between uses */
    unsigned connections, lookups;
    struct proxy_plan plan;
};

static inline bool proxy_has_rule(const struct proxy *proxy, const struct destination *destination)
{
    for (uint32_t i = 0; i < proxy->plan.rule_count; i++)
        if (rule_covers(&proxy->plan.rules[i], destination))
            return true;
    return false;
}

/* An address that only "*" allows has yet to be shown not to be the host's own. */
static inline bool proxy_allows(const struct proxy *proxy, const struct destination *destination)
{
    return proxy_has_rule(proxy, destination) ||
           (destination->kind == HOST_ADDRESS && address_classify(&destination->address) == ADDRESS_PUBLIC &&
            proxy_has_rule(proxy, &(struct destination){ .kind = HOST_ANY, .port = destination->port }));
}
