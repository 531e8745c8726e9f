/* What a host tells every gateway about itself, twice a second and whenever it changes. */
#pragma once

#include "fleet/wire/message.h"
#include "proto/wire/keys.h"
#include "proto/wire/request.h"

#define PRESENCE_INTERVAL_MS 500
#define PRESENCE_MAX_BYTES (4 * KIB)

enum host_state { HOST_READY, HOST_DRAINING, HOST_GONE, HOST_INCOMPATIBLE };
extern const char *const host_state_names[];

enum load_figure {
    LOAD_MAX_RUNNING,
    LOAD_PLACES, /* those, and the ones that are kept for keys with nothing running */
    LOAD_MAX_QUEUED,
    LOAD_MAX_SESSIONS,
    LOAD_RUNNING,
    LOAD_QUEUED,
    LOAD_SESSIONS,
    LOAD_ENDED,
    LOAD_IMAGE_CHANGES,
    LOAD_BUSY, /* the places that the fleet's runs have, as the agent counts them */
    LOAD_FIGURE_COUNT
};
extern const char *const load_names[LOAD_FIGURE_COUNT];

struct presence {
    /* Every version of the protocol has these four, so that a gateway can say what is wrong. */
    int64_t protocol;
    uint64_t address; /* of this start of the agent */
    char audience[AUDIENCE_MAX_BYTES + 1], version[32];

    enum host_state state;
    char cgroup[8];
    struct public_key key; /* of its receipts, whose id is also its name in claims */
    int64_t load[LOAD_FIGURE_COUNT];
};

struct json_object *presence_write(const struct presence *presence);
int presence_read(struct text text, struct presence *out, struct error *error);

/* The fields that it has in common with the daemon's `hello`. */
int presence_take_hello(struct json_object *hello, struct presence *out, struct error *error);
