/* Keeps asking the daemon who and how busy it is, and notices when it goes and comes back. */
#pragma once

#include "fleet/net/lines.h"
#include "fleet/wire/presence.h"
#include "proto/wire/fleet.h"

struct watch {
    struct event_base *base;
    const char *socket;
    void (*changed)(void *context); /* after each answer, and when the daemon has gone */
    void *context;

    char fleet[FLEET_NAME_MAX_BYTES + 1]; /* as the daemon first said */
    bool is_up, is_draining;
    struct presence presence;
    struct error trouble; /* why it is not up */

    struct lines *lines;
    uint64_t asked_us; /* 0 if no answer is awaited */
    struct event *tick;
};

/* Runs the loop until the daemon has answered as a fleet's host must. */
int watch_start(struct watch *watch, struct error *error);
