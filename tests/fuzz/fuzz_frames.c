/*
 * The fleet's channels. The input is first taken as frames from anyone. Then it drops, repeats and reorders the frames
 * between two honest ends, and the lines must still come whole, in order and once.
 */
#include "fleet/net/channel.h"
#include "fleet/wire/frame.h"
#include "tests/fuzz/fuzz.h"

#define FRAME_BYTES (FRAME_HEADER_BYTES + 24)
#define MAX_FLYING 64
#define LINES 12

struct end {
    struct channels set;
    struct channel *channel;
    size_t lines;
};

static struct {
    struct end *to;
    char data[FRAME_BYTES];
    size_t size;
} flying[MAX_FLYING];
static size_t flying_count;
static struct end ends[2];
static bool is_honest;

static struct text line_number(size_t number)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

    return (struct text){ letters + number, number * 17 % 47 };
}

static void on_line(void *context, UNUSED enum message_kind kind, struct text line)
{
    struct end *end = context;
    struct text expected = line_number(end->lines++);

    REQUIRE(!memchr(line.data, '\n', line.size));
    if (!is_honest)
        return;
    REQUIRE(end->lines <= LINES && line.size == expected.size && memcmp(line.data, expected.data, line.size) == 0);
    if (end == &ends[1])
        channel_write(end->channel, MESSAGE_NOTIFICATION, line);
}

static void ignore_drained(UNUSED void *end)
{
}

static void ignore_closed(UNUSED void *end, UNUSED bool finished)
{
}

static const struct channel_handlers handlers = { on_line, ignore_drained, ignore_closed };

static void accept_channel(void *context, struct channel *channel)
{
    ((struct end *)context)->channel = channel;
    channel_own(channel, &handlers, context);
}

static void send_frame(void *from, UNUSED uint64_t peer, struct text frame)
{
    REQUIRE(frame.size <= FRAME_BYTES);
    if (flying_count == MAX_FLYING)
        return;
    flying[flying_count].to = &ends[from == &ends[0]];
    flying[flying_count].size = frame.size;
    memcpy(flying[flying_count++].data, frame.data, frame.size);
}

static size_t max_frame_bytes(UNUSED void *context)
{
    return FRAME_BYTES;
}

/* No time passes here, and no timer runs. */
static void start(struct event_base *base, bool honest)
{
    is_honest = honest;
    flying_count = 0;
    for (size_t i = 0; i < COUNT(ends); i++)
        ends[i] =
            (struct end){ { base, i + 1, send_frame, max_frame_bytes, i ? accept_channel : NULL, NULL, &ends[i] } };
}

static void stop(struct event_base *base)
{
    for (size_t i = 0; i < COUNT(ends); i++)
        channels_stop(&ends[i].set);
    event_base_loop(base, EVLOOP_NONBLOCK);
    for (size_t i = 0; i < COUNT(ends); i++)
        REQUIRE(ends[i].set.count == 0 && ends[i].set.unfinished_bytes == 0 && LIST_EMPTY(&ends[i].set.all));
}

static void try_any_frames(struct event_base *base, const uint8_t *data, size_t size)
{
    start(base, false);
    for (size_t at = 0, length; at < size; at += 1 + length) {
        length = MIN(data[at], size - at - 1);
        channels_take_frame(&ends[1].set, (struct text){ (const char *)data + at + 1, length });
        event_base_loop(base, EVLOOP_NONBLOCK);
    }
    stop(base);
}

/* Each byte delivers any frame that has ever been sent. */
static void try_bad_network(struct event_base *base, const uint8_t *data, size_t size)
{
    start(base, true);
    struct channel *channel = channel_open(&ends[0].set, ends[1].set.address, &handlers, &ends[0]);
    for (size_t i = 0; i < LINES; i++)
        channel_write(channel, MESSAGE_SIDE_CALL, line_number(i));
    event_base_loop(base, EVLOOP_NONBLOCK);
    for (size_t i = 0; i < size + flying_count; i++) {
        size_t chosen = i < size ? data[i] % flying_count : i - size;
        channels_take_frame(&flying[chosen].to->set, (struct text){ flying[chosen].data, flying[chosen].size });
        event_base_loop(base, EVLOOP_NONBLOCK);
    }
    REQUIRE(ends[0].lines == LINES && ends[1].lines == LINES);
    stop(base);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct event_base *base;

    base = base ?: must(event_base_new());
    try_any_frames(base, data, size);
    try_bad_network(base, data, MIN(size, 128));
    return 0;
}
