#include "proxy/flow.h"

#include <fcntl.h>
#include <sys/socket.h>

void flow_init(struct flow *flow, size_t capacity)
{
    *flow = (struct flow){ .data = must(malloc(capacity)), .capacity = capacity };
}

void flow_clear(struct flow *flow)
{
    free(flow->data);
    free(flow->own.data);
}

void flow_skip(struct flow *flow, size_t size)
{
    flow->cleared += size;
    flow->start = flow->cleared;
}

void flow_say(struct flow *flow, const void *words, size_t size)
{
    uint8_t *longer = must(realloc(flow->own.data, flow->own.size + size));

    memcpy(longer + flow->own.size, words, size);
    flow->own = (struct bytes){ longer, flow->own.size + size };
}

static bool note_read(struct flow *flow, ssize_t got, uint64_t *count)
{
    if (got < 0 && errno == EAGAIN)
        return false;
    flow->ended = got <= 0;
    flow->reset = got < 0;
    if (got > 0 && count)
        *count += (uint64_t)got;
    return true;
}

bool flow_fill(struct flow *flow, int source, uint64_t *count)
{
    if (flow->start > 0 && flow->start == flow->cleared) {
        memmove(flow->data, flow_unseen(flow), flow_unseen_size(flow));
        flow->end -= flow->cleared;
        flow->start = flow->cleared = 0;
    }
    if (flow->ended || flow->end == flow->capacity)
        return false;
    ssize_t got = recv(source, flow->data + flow->end, flow->capacity - flow->end, 0);
    flow->end += (size_t)MAX(got, 0);
    return note_read(flow, got, count);
}

static size_t send_some(struct flow *flow, int sink, const uint8_t *data, size_t size)
{
    ssize_t sent = flow->unwanted || size == 0 ? 0 : send(sink, data, size, 0);

    flow->unwanted |= sent < 0 && errno != EAGAIN;
    return flow->unwanted ? size : (size_t)MAX(sent, 0);
}

bool flow_drain(struct flow *flow, int sink)
{
    size_t own = 0;

    if (flow->own.data) {
        own = send_some(flow, sink, flow->own.data + flow->own_sent, flow->own.size - flow->own_sent);
        flow->own_sent += own;
        if (flow->own_sent < flow->own.size)
            return own > 0;
        free(flow->own.data);
        flow->own = (struct bytes){ 0 };
        flow->own_sent = 0;
    }
    size_t sent = send_some(flow, sink, flow->data + flow->start, flow->cleared - flow->start);
    flow->start += sent;
    return own + sent > 0;
}

bool flow_splice(struct flow *flow, int source, int sink, const int pipe[2], uint64_t max, uint64_t *count)
{
    ssize_t got = splice(source, NULL, pipe[1], NULL, MIN(max, flow->capacity), SPLICE_F_NONBLOCK);
    bool changed = note_read(flow, got, count);

    if (got <= 0)
        return changed;
    ssize_t sent = splice(pipe[0], NULL, sink, NULL, (size_t)got, SPLICE_F_NONBLOCK);
    size_t left = (size_t)(got - MAX(sent, 0));
    /* Every connection uses this pipe, so a byte left in it would go to another. */
    if (left > 0 && read(pipe[0], flow->data, left) != (ssize_t)left)
        abort();
    flow->start = 0;
    flow->cleared = flow->end = left;
    return true;
}
