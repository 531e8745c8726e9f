/* The frames that a WebSocket server sends. They are written anew, since taking a secret out changes their sizes. */
#pragma once

#include "proxy/swap/echo.h"

#include <sys/types.h>

#define FRAME_HEADER_MAX_BYTES 10

/* It starts as zeros. */
struct frames {
    uint64_t left;  /* of a data frame that is being passed on in pieces */
    uint8_t opcode; /* of the next piece */
    bool is_final;
};

struct frame {
    size_t header_size; /* 0 if there is none to send */
    uint8_t header[FRAME_HEADER_MAX_BYTES];
    struct span payload; /* lasts as echo_filter's does */
};

/* Makes at most one frame. Returns how many bytes it took, or -1 for a frame that cannot be read. */
ssize_t frames_take(struct frames *frames, struct echo *echo, struct span data, struct frame *out);
