/* The one answer to a `pair` call, which waits for both of its runs. */
#pragma once

#include "daemon/core/connection/reply.h"

struct pair_answer {
    struct call call; /* its connection is NULL once that has gone */
    unsigned awaited;
    struct evbuffer *results[2];
    uint64_t ended_us[2];
};

struct pair_answer *pair_answer_new(struct call *call);
/* Each run comes with one of these, and the last frees the answer. The first takes `result`. */
void pair_answer_finish(struct pair_answer *answer, bool is_second, struct evbuffer *result, uint64_t ended_us,
                        const char *key_id);
void pair_answer_refuse(struct pair_answer *answer, const struct error *error);
