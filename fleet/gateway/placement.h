/* Chooses the host for a call that could go to any. */
#pragma once

#include "fleet/gateway/copy.h"

struct wish {
    const struct summary *summary;
    struct location *images[2]; /* of each envelope; NULL if it names none, or no host has it */
    uint64_t home;              /* a host to prefer, or 0 */
    bool needs_room;
    bool key_is_idle; /* so it may have one of the places that a daemon keeps for such keys */
};

struct choice {
    struct host *host; /* the best that can take it now */
    /* A better host, or the only one with room, which lacks this one of the images. */
    struct host *target;
    size_t image;
    bool is_hopeless; /* waiting would not help, as `why` says */
    struct error why;
};

/*
 * Older clients know of one receipt key, the first in `hello`. So each connection has a home, whose key comes first and
 * which gets its work while it makes one call at a time. Returns 0 if no host takes work.
 */
uint64_t placement_choose_home(const struct hosts *hosts);

void placement_choose(const struct hosts *hosts, const struct copies *copies, const struct wish *wish,
                      struct choice *out);
