/* One NATS message between a gateway and a host. A channel is made of these. */
#pragma once

#include "proto/base/util.h"

/* Of everything that gateways and hosts say to each other. Those whose versions differ do not work together. */
#define FLEET_PROTOCOL 1
#define FRAME_HEADER_BYTES 42

enum frame_kind {
    FRAME_OPEN,   /* data, from a gateway that has not yet heard from the host on this channel */
    FRAME_DATA,   /* with no bytes, it only acknowledges, and shows that its sender lives */
    FRAME_FINISH, /* the client has the answer */
    FRAME_RESET,  /* the sender has given the channel up, or does not know it */
    FRAME_ROOM,   /* on no channel: a host that was full keeps a place for this gateway */
    FRAME_KIND_COUNT
};

struct frame {
    enum frame_kind kind;
    uint64_t sender, channel;
    uint64_t offset;   /* of `data` in the sender's stream */
    uint64_t received; /* how much of the other stream the sender has */
    uint64_t limit;    /* and how far that stream may go */
    const char *data;
    size_t size;
};

void frame_write_header(const struct frame *frame, char out[FRAME_HEADER_BYTES]);
/* out->data points into `data`. */
bool frame_read(const char *data, size_t size, struct frame *out);
