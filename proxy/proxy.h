/* The state that the proxy's parts share. */
#pragma once

#include "proto/base/events.h"
#include "proto/messages/proxy.h"

#define PROXY_MAX_CONNECTIONS 256

struct proxy {
    struct event_base *base;
    struct evdns_base *resolver;
    struct event *accepting;
    struct proxy_stats *stats;
    int routes;  /* asks the kernel where an address leads */
    int pipe[2]; /* carries bytes from socket to socket, and is empty between uses */
    unsigned connections, lookups;
    struct proxy_plan plan;
};

static inline bool proxy_allows(const struct proxy *proxy, const struct destination *destination)
{
    for (uint32_t i = 0; i < proxy->plan.rule_count; i++)
        if (rule_covers(&proxy->plan.rules[i], destination))
            return true;
    return false;
}
