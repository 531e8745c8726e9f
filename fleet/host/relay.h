/* One call from a gateway: relayed on a connection of its own to the daemon, and claimed before it can start. */
#pragma once

#include "fleet/host/room.h"
#include "fleet/host/watch.h"
#include "fleet/net/bus.h"

struct relays {
    struct bus *bus;
    const struct watch *daemon;
    struct room *room;
    const char *host_keys; /* a folder, or NULL */
    void (*images_changed)(void *context);
    void *context;
    bool is_draining;
    size_t count;
};

void relay_accept(struct relays *set, struct channel *channel);
