#include "fleet/wire/frame.h"

#include <endian.h>

#define NUMBERS 5

void frame_write_header(const struct frame *frame, char out[FRAME_HEADER_BYTES])
{
    const uint64_t numbers[NUMBERS] = { htobe64(frame->sender), htobe64(frame->channel), htobe64(frame->offset),
                                        htobe64(frame->received), htobe64(frame->limit) };

    out[0] = FLEET_PROTOCOL;
    out[1] = (char)frame->kind;
    memcpy(out + 2, numbers, sizeof numbers);
}

bool frame_read(const char *data, size_t size, struct frame *out)
{
    uint64_t numbers[NUMBERS];

    if (size < FRAME_HEADER_BYTES || data[0] != FLEET_PROTOCOL || (uint8_t)data[1] >= FRAME_KIND_COUNT)
        return false;
    memcpy(numbers, data + 2, sizeof numbers);
    *out = (struct frame){ .kind = (enum frame_kind)data[1],
                           .sender = be64toh(numbers[0]),
                           .channel = be64toh(numbers[1]),
                           .offset = be64toh(numbers[2]),
                           .received = be64toh(numbers[3]),
                           .limit = be64toh(numbers[4]),
                           .data = data + FRAME_HEADER_BYTES,
                           .size = size - FRAME_HEADER_BYTES };
    return out->offset <= INT64_MAX;
}
