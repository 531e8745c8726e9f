/* The bytes of one direction of a connection. Only what has been cleared goes on. */
#pragma once

#include "proto/base/util.h"

struct buffer {
    uint8_t *data;
    size_t capacity;
    size_t start, cleared, end; /* start..cleared waits to be sent, and cleared..end to be looked at */
    struct bytes own;           /* words of ours, which go first */
    size_t own_sent;
    bool ended, reset; /* the source has no more; and it ended badly */
    bool unwanted;     /* the sink takes no more, so what is cleared is dropped */
    bool sink_reset;   /* a write was told of the sink's reset, so a read will see only an end */
};

void buffer_init(struct buffer *buffer, size_t capacity);
void buffer_clear(struct buffer *buffer);

static inline const uint8_t *buffer_unseen(const struct buffer *buffer)
{
    return buffer->data + buffer->cleared;
}

static inline size_t buffer_unseen_size(const struct buffer *buffer)
{
    return buffer->end - buffer->cleared;
}

static inline bool buffer_is_sent(const struct buffer *buffer)
{
    return buffer->start == buffer->cleared && !buffer->own.data;
}

/* Drops `size` unseen bytes. Nothing cleared may be waiting. */
void buffer_skip(struct buffer *buffer, size_t size);
void buffer_say(struct buffer *buffer, const void *words, size_t size);

/* How many more bytes may be put at `end`. */
size_t buffer_make_room(struct buffer *buffer);

/* None of these waits. Each returns whether anything changed, and adds what it read to `*count`. */
bool buffer_fill(struct buffer *buffer, int source, uint64_t *count);
bool buffer_drain(struct buffer *buffer, int sink);
/* Moves up to `max` bytes within the kernel. The buffer must be empty, and keeps what the sink leaves, cleared. */
bool buffer_splice(struct buffer *buffer, int source, int sink, const int pipe[2], uint64_t max, uint64_t *count);
