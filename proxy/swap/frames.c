#include "proxy/swap/frames.h"

#define FINAL 0x80
#define RESERVED 0x70 /* for extensions, of which none is offered */
#define CONTROL 0x08
#define OPCODE 0x0f
#define MASKED 0x80
#define SHORT_MAX 125
#define TWO_BYTES 126
#define EIGHT_BYTES 127

static void make(struct frame *frame, uint8_t first, struct span payload)
{
    size_t extra = payload.size <= SHORT_MAX ? 0 : payload.size <= UINT16_MAX ? 2 : 8;

    *frame = (struct frame){ .header_size = 2 + extra, .header = { first }, .payload = payload };
    frame->header[1] = extra == 0 ? (uint8_t)payload.size : extra == 2 ? TWO_BYTES : EIGHT_BYTES;
    for (size_t i = 0; i < extra; i++)
        frame->header[2 + i] = (uint8_t)((uint64_t)payload.size >> 8 * (extra - 1 - i));
}

/* A message ends with its final frame, and no secret goes on into the next. */
static size_t take_piece(struct frames *frames, struct echo *echo, struct span data, struct frame *out)
{
    data.size = MIN(MIN(data.size, frames->left), ECHO_SLICE_BYTES);
    frames->left -= data.size;
    bool ends = frames->is_final && frames->left == 0;
    make(out, frames->opcode | (ends ? FINAL : 0), echo_filter(echo, data, ends ? PACE_ENDED : PACE_GOING));
    frames->opcode = 0;
    return data.size;
}

ssize_t frames_take(struct frames *frames, struct echo *echo, struct span data, struct frame *out)
{
    const uint8_t *bytes = (const uint8_t *)data.at;

    out->header_size = 0;
    if (frames->left > 0)
        return data.size > 0 ? (ssize_t)take_piece(frames, echo, data, out) : 0;
    if (data.size < 2)
        return 0;
    if (bytes[0] & RESERVED || bytes[1] & MASKED || (bytes[0] & CONTROL && bytes[1] > SHORT_MAX))
        return -1;
    size_t header = 2 + (bytes[1] == TWO_BYTES ? 2 : bytes[1] == EIGHT_BYTES ? 8 : 0);
    uint64_t size = header == 2 ? bytes[1] : 0;
    for (size_t i = 2; i < MIN(header, data.size); i++)
        size = size << 8 | bytes[i];
    /* A frame of the usual size stays one frame. */
    if (data.size < header || (size <= ECHO_SLICE_BYTES && data.size - header < size))
        return 0;
    struct span rest = { data.at + header, data.size - header };
    if (bytes[0] & CONTROL) {
        struct span payload = echo_filter_whole(echo, (struct span){ rest.at, size });
        make(out, bytes[0], (struct span){ payload.at, MIN(payload.size, SHORT_MAX) });
        return (ssize_t)(header + size);
    }
    *frames = (struct frames){ .left = size, .opcode = bytes[0] & OPCODE, .is_final = bytes[0] & FINAL };
    return (ssize_t)(header + take_piece(frames, echo, rest, out));
}
