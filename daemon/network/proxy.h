/* A run's proxy as the daemon sees it. It belongs to the box, and speaks to the box's owner through its listener. */
#pragma once

#include "daemon/sandbox/box.h"
#include "proto/messages/proxy.h"
#include "proto/wire/request.h"

enum proxy_state { PROXY_STARTING, PROXY_READY, PROXY_KILLED, PROXY_LOST };

struct proxy {
    struct box *box;
    enum proxy_state state;
    struct witness process;
    uid_t id; /* 0 under a daemon without root */
    int id_claim, channel, stats;
    struct event *waiting;       /* for its report, and in the end for its death */
    struct ready held, measured; /* the sandbox's READY, and its own */
};

static inline bool proxy_is_due(const struct box *box)
{
    return box->network == NETWORK_PROXY && !box->proxy;
}

static inline bool proxy_is_starting(const struct box *box)
{
    return box->proxy && box->proxy->state == PROXY_STARTING;
}

/* Holds the sandbox's `ready` back, and reports it again once the proxy is ready too. */
int proxy_start(struct box *box, const struct scope *scope, const struct ready *ready, struct error *error);

/* Whether the proxy is ready and, by /proc, as confined as it says. */
int proxy_inspect(const struct box *box, struct error *error);

/* Kills the box's proxy, if any. True if its stats may still change: `dead` is then called when it cannot. */
bool proxy_outlasts_kill(struct box *box, event_callback_fn dead, void *context);

void proxy_drop(struct proxy **proxy);
