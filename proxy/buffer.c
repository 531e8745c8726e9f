#include "proxy/buffer.h"

#include <fcntl.h>
#include <sys/socket.h>

void buffer_init(struct buffer *buffer, size_t capacity)
{
    *buffer = (struct buffer){ .data = must(malloc(capacity)), .capacity = capacity };
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    free(buffer->own.data);
}

void buffer_skip(struct buffer *buffer, size_t size)
{
    buffer->cleared += size;
    buffer->start = buffer->cleared;
}

void buffer_say(struct buffer *buffer, const void *words, size_t size)
{
    uint8_t *longer = must(realloc(buffer->own.data, buffer->own.size + size));

    memcpy(longer + buffer->own.size, words, size);
    buffer->own = (struct bytes){ longer, buffer->own.size + size };
}

static bool note_read(struct buffer *buffer, ssize_t got, uint64_t *count)
{
    if (got < 0 && errno == EAGAIN)
        return false;
    buffer->ended = got <= 0;
    buffer->reset = got < 0;
    if (got > 0 && count)
        *count += (uint64_t)got;
    return true;
}

size_t buffer_make_room(struct buffer *buffer)
{
    if (buffer->start > 0 && buffer->start == buffer->cleared) {
        memmove(buffer->data, buffer_unseen(buffer), buffer_unseen_size(buffer));
        buffer->end -= buffer->cleared;
        buffer->start = buffer->cleared = 0;
    }
    return buffer->ended ? 0 : buffer->capacity - buffer->end;
}

bool buffer_fill(struct buffer *buffer, int source, uint64_t *count)
{
    if (buffer_make_room(buffer) == 0)
        return false;
    ssize_t got = recv(source, buffer->data + buffer->end, buffer->capacity - buffer->end, 0);
    buffer->end += (size_t)MAX(got, 0);
    return note_read(buffer, got, count);
}

static size_t send_some(struct buffer *buffer, int sink, const uint8_t *data, size_t size)
{
    ssize_t sent = buffer->unwanted || size == 0 ? 0 : send(sink, data, size, 0);

    buffer->sink_reset |= sent < 0 && errno != EAGAIN && errno != EPIPE;
    buffer->unwanted |= sent < 0 && errno != EAGAIN;
    return buffer->unwanted ? size : (size_t)MAX(sent, 0);
}

bool buffer_drain(struct buffer *buffer, int sink)
{
    size_t own = 0;

    if (buffer->own.data) {
        own = send_some(buffer, sink, buffer->own.data + buffer->own_sent, buffer->own.size - buffer->own_sent);
        buffer->own_sent += own;
        if (buffer->own_sent < buffer->own.size)
            return own > 0;
        free(buffer->own.data);
        buffer->own = (struct bytes){ 0 };
        buffer->own_sent = 0;
    }
    size_t sent = send_some(buffer, sink, buffer->data + buffer->start, buffer->cleared - buffer->start);
    buffer->start += sent;
    return own + sent > 0;
}

bool buffer_splice(struct buffer *buffer, int source, int sink, const int pipe[2], uint64_t max, uint64_t *count)
{
    ssize_t got = splice(source, NULL, pipe[1], NULL, MIN(max, buffer->capacity), SPLICE_F_NONBLOCK);
    bool changed = note_read(buffer, got, count);

    if (got <= 0)
        return changed;
    ssize_t sent = splice(pipe[0], NULL, sink, NULL, (size_t)got, SPLICE_F_NONBLOCK);
    size_t left = (size_t)(got - MAX(sent, 0));
    /* Every connection uses this pipe, so a byte left in it would go to another. */
    if (left > 0 && read(pipe[0], buffer->data, left) != (ssize_t)left)
        abort();
    buffer->start = 0;
    buffer->cleared = buffer->end = left;
    return true;
}
