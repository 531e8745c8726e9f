/* The network namespaces of runs that have ended. A launcher that is offered one uses it only if it is untouched. */
#pragma once

#include "proto/base/events.h"
#include "proto/messages/plan.h"

struct networks {
    bool can_be_joined; /* which takes CAP_SYS_ADMIN on the host */
    size_t count;
    int kept[32];
    struct event *expiry;
};

void networks_start(struct networks *networks, struct event_base *base);

/* Whether such a run may be offered one, and may leave its own for another. */
bool networks_suit(const struct networks *networks, const struct sandbox_spec *spec);

/* -1 if there is none. */
int networks_take(struct networks *networks);

/* Only once every process that was in it is dead. Sets *network to -1. */
void networks_keep(struct networks *networks, int *network);
