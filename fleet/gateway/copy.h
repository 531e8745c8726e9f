/* Brings an image from a host that has it to one that needs it, on the authority of a request that names it. */
#pragma once

#include "fleet/gateway/locate.h"

struct copies {
    struct hosts *hosts;
    void (*changed)(void *context); /* one has ended */
    void *context;
    LIST_HEAD(, copy) all; /* those that have just failed too */
    size_t running;
    uint64_t done, failed;
};

enum copy_state { COPY_NONE, COPY_RUNNING, COPY_FAILED };

/* `why` may be NULL. It is set for COPY_FAILED, which an image that is only shared with its key always is. */
enum copy_state copy_state(const struct copies *copies, const struct location *image, uint64_t target,
                           struct error *why);

/* Does nothing if too many are running. */
void copy_start(struct copies *copies, struct location *image, const struct host *target, struct json_object *envelope);

/* Lets the failed ones be tried again, after a while. */
void copies_review(struct copies *copies);
