/* Finds where an HTTP body ends, so that what follows it is checked as a new message. */
#pragma once

#include "proto/base/util.h"

#define BODY_LINE_MAX_BYTES 4096

enum body_state {
    BODY_DONE,
    BODY_COUNTED,
    BODY_UNTIL_CLOSE,
    BODY_CHUNK_SIZE,
    BODY_CHUNK,
    BODY_CHUNK_END,
    BODY_TRAILER
};

struct body {
    enum body_state state;
    uint64_t plain_bytes; /* so many bytes come next that need no look */
    bool is_response;
};

/* How many of these bytes belong to the body, or -1 if it is malformed. A line counts only once it is whole. */
ssize_t body_scan(struct body *body, const void *data, size_t size);

/* Accounts for up to `plain_bytes` that went by unseen. */
void body_skip(struct body *body, uint64_t size);
/* The same for one piece: a line of its framing or, if `plain_bytes` is not 0, a run of its content. */
ssize_t body_scan_piece(struct body *body, const void *data, size_t size);
