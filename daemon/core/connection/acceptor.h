/* Takes new clients from the daemon's socket. */
#pragma once

#include "daemon/core/connection/connections.h"

struct acceptor {
    struct connections *connections;
    uint64_t max_descriptors;
    struct event *readable, *pause;
};

void acceptor_start(struct acceptor *acceptor, struct connections *connections, int listener, uint64_t max_descriptors);
void acceptor_clear(struct acceptor *acceptor);
