/* Shorthand for libevent, for the daemon and the proxy. */
#pragma once

#include "proto/base/util.h"

#include <event2/event.h>

static inline void timer_start(struct event *timer, uint64_t ms)
{
    event_add(timer, &(struct timeval){ (time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000) });
}

static inline void event_drop(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}

/* The parameters of a libevent callback that needs only its context. */
#define EVENT_ARGUMENTS(context) UNUSED evutil_socket_t event_fd, UNUSED short event_kinds, void *context
