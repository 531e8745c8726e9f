/* A channel carries one call, as lines. The first byte of each says what it is. */
#pragma once

#include "proto/base/util.h"

enum message_kind {
    /* To the host */
    MESSAGE_CALL = 'C',         /* a JSON-RPC call with the id 0 */
    MESSAGE_CALL_IF_ROOM = 'R', /* the same, to be declined if it could not start at once */
    MESSAGE_SIDE_CALL = 'S',    /* stdin, cancel or resize, with an id above 0 */
    MESSAGE_END_OF_INPUT = 'E', /* the client has shut down its writing side */
    /* To the gateway. An answer lacks its beginning, up to and with the comma after the id. */
    MESSAGE_NOTIFICATION = 'N', /* as the daemon wrote it */
    MESSAGE_SIDE_ANSWER = 's',  /* the id, a comma, and the answer */
    /* Each of the rest is the last line. */
    MESSAGE_ANSWER = 'A',
    MESSAGE_FULL = 'F',    /* nothing was started, and FRAME_ROOM will follow */
    MESSAGE_NOT_NOW = 'W', /* nothing was started: this key has no place here, or the host is draining */
    MESSAGE_GONE = 'G',    /* nothing was started, because the daemon has gone */
    MESSAGE_CLAIMED = 'H', /* nothing was started, because the host with this key id has the claim */
    MESSAGE_LOST = 'L',    /* the daemon has gone, and may have started it */
};

#define ANSWER_START "{\"jsonrpc\":\"2.0\",\"id\":"
#define NOTIFICATION_START "{\"jsonrpc\":\"2.0\",\"method\":\""

struct text {
    const char *data; /* not ended by a NUL */
    size_t size;
};

static inline struct text text_of(const char *string)
{
    return (struct text){ string, strlen(string) };
}

static inline bool text_starts(struct text text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

/* Takes `start` off the front, if it is there. */
static inline bool text_take(struct text *text, const char *start)
{
    if (!text_starts(*text, start))
        return false;
    *text = (struct text){ text->data + strlen(start), text->size - strlen(start) };
    return true;
}
