/* One direction of a connection: a fixed buffer, from which only what has been cleared goes on. */
#pragma once

#include "proto/base/util.h"

struct flow {
    uint8_t *data;
    size_t capacity;
    size_t start, cleared, end; /* start..cleared waits to be sent, and cleared..end to be looked at */
    struct bytes own;           /* words of ours, which go first */
    size_t own_sent;
    bool ended, reset; /* the source has no more; and it ended badly */
    bool unwanted;     /* the sink takes no more, so what is cleared is dropped */
};

void flow_init(struct flow *flow, size_t capacity);
void flow_clear(struct flow *flow);

static inline const uint8_t *flow_unseen(const struct flow *flow)
{
    return flow->data + flow->cleared;
}

static inline size_t flow_unseen_size(const struct flow *flow)
{
    return flow->end - flow->cleared;
}

static inline bool flow_is_sent(const struct flow *flow)
{
    return flow->start == flow->cleared && !flow->own.data;
}

/* Drops `size` unseen bytes. Nothing cleared may be waiting. */
void flow_skip(struct flow *flow, size_t size);
void flow_say(struct flow *flow, const void *words, size_t size);

/* None of these waits. Each returns whether anything changed, and adds what it read to `*count`. */
bool flow_fill(struct flow *flow, int source, uint64_t *count);
bool flow_drain(struct flow *flow, int sink);
/* Moves up to `max` bytes within the kernel. The flow must be empty; it keeps, cleared, what the sink does not take. */
bool flow_splice(struct flow *flow, int source, int sink, const int pipe[2], uint64_t max, uint64_t *count);
