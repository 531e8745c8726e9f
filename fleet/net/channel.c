#include "fleet/net/channel.h"

#include "daemon/core/connection/framer.h"
#include "fleet/wire/frame.h"
#include "proto/json/json.h"

#include <event2/buffer.h>
#include <search.h>

#define WINDOW_BYTES (512 * KIB)
#define PIECE_MAX_BYTES (128 * KIB)
#define LINE_MAX_BYTES (MESSAGE_MAX_BYTES + KIB)
#define UNFINISHED_MAX_BYTES GIB /* of all channels' lines */
#define MAX_ACCEPTED 16384
#define TICK_MS 100
#define RESEND_MS 400
#define KEEPALIVE_MS 700

struct channel {
    uint64_t number;
    LIST_ENTRY(channel) link;
    struct channels *set;
    uint64_t peer;
    const struct channel_handlers *handlers;
    void *owner;
    bool is_closed, is_paused, has_heard, is_broken;
    uint64_t heard_us, sent_us, progress_us;
    struct event *flush;

    struct evbuffer *output;     /* from `acknowledged` on */
    uint64_t acknowledged, sent; /* `sent` goes back to `acknowledged` to send again */
    uint64_t peer_limit;

    struct framer framer;
    uint64_t received, told_received, told_limit;
};

static void send_bare(struct channels *set, uint64_t peer, enum frame_kind kind, uint64_t number)
{
    char header[FRAME_HEADER_BYTES];

    frame_write_header(&(struct frame){ .kind = kind, .sender = set->address, .channel = number }, header);
    set->send(set->context, peer, (struct text){ header, sizeof header });
}

static void send_piece(struct channel *channel, size_t size)
{
    static char message[FRAME_HEADER_BYTES + PIECE_MAX_BYTES];
    struct channels *set = channel->set;
    struct evbuffer_ptr from;

    if (!channel->is_paused)
        channel->told_limit = channel->received + WINDOW_BYTES;
    channel->told_received = channel->received;
    frame_write_header(&(struct frame){ channel->has_heard ? FRAME_DATA : FRAME_OPEN, set->address, channel->number,
                                        channel->sent, channel->received, channel->told_limit },
                       message);
    if (size > 0) {
        evbuffer_ptr_set(channel->output, &from, channel->sent - channel->acknowledged, EVBUFFER_PTR_SET);
        evbuffer_copyout_from(channel->output, &from, message + FRAME_HEADER_BYTES, size);
    }
    channel->sent_us = monotonic_us();
    if (channel->sent == channel->acknowledged)
        channel->progress_us = channel->sent_us;
    channel->sent += size;
    set->send(set->context, channel->peer, (struct text){ message, FRAME_HEADER_BYTES + size });
}

static bool owes_window(const struct channel *channel)
{
    return !channel->is_paused && channel->received + WINDOW_BYTES - channel->told_limit >= WINDOW_BYTES / 4;
}

static void on_flush(EVENT_ARGUMENTS(context))
{
    struct channel *channel = context;
    size_t allowed = channel->set->max_frame_bytes(channel->set->context);
    size_t most = MIN(allowed - MIN(allowed, FRAME_HEADER_BYTES), PIECE_MAX_BYTES);
    uint64_t end = MIN(channel->acknowledged + evbuffer_get_length(channel->output),
                       MIN(channel->peer_limit, channel->acknowledged + WINDOW_BYTES));

    while (most > 0 && channel->sent < end)
        send_piece(channel, MIN(end - channel->sent, most));
    if (owes_window(channel))
        send_piece(channel, 0);
}

/* After the present callback, so that lines that are written together go together. */
static void flush_soon(struct channel *channel)
{
    event_active(channel->flush, 0, 0);
}

static struct channel *add(struct channels *set, uint64_t peer, uint64_t number)
{
    struct channel *channel = must(malloc(sizeof *channel));

    *channel = (struct channel){ .number = number,
                                 .set = set,
                                 .peer = peer,
                                 .heard_us = monotonic_us(),
                                 .sent_us = monotonic_us(),
                                 .flush = must(event_new(set->base, -1, 0, on_flush, channel)),
                                 .output = must(evbuffer_new()),
                                 .peer_limit = WINDOW_BYTES,
                                 .told_limit = WINDOW_BYTES };
    must(tsearch(channel, &set->by_number, by_number));
    LIST_INSERT_HEAD(&set->all, channel, link);
    set->count++;
    return channel;
}

static void on_free(EVENT_ARGUMENTS(context))
{
    struct channel *channel = context;

    LIST_REMOVE(channel, link);
    channel->set->unfinished_bytes -= channel->framer.held_bytes;
    framer_clear(&channel->framer);
    evbuffer_free(channel->output);
    free(channel);
}

static void forget(struct channel *channel)
{
    channel->is_closed = true;
    tdelete(channel, &channel->set->by_number, by_number);
    channel->set->count--;
    event_drop(&channel->flush);
    call_later(channel->set->base, on_free, channel);
}

void channel_close(struct channel *channel, bool finished)
{
    if (!channel || channel->is_closed)
        return;
    send_bare(channel->set, channel->peer, finished ? FRAME_FINISH : FRAME_RESET, channel->number);
    forget(channel);
}

static void give_up(struct channel *channel)
{
    channel_close(channel, false);
    channel->handlers->closed(channel->owner, false);
}

static void on_line(void *context, const char *line, size_t size)
{
    struct channel *channel = context;

    channel->is_broken |= !line;
    if (line && !channel->is_closed && !channel->is_broken)
        channel->handlers->line(channel->owner, (enum message_kind)line[0], (struct text){ line + 1, size - 1 });
}

static void take_acknowledgement(struct channel *channel, const struct frame *frame)
{
    bool was_congested = channel_is_congested(channel);

    channel->peer_limit = MAX(channel->peer_limit, frame->limit);
    if (frame->received > channel->acknowledged &&
        frame->received - channel->acknowledged <= evbuffer_get_length(channel->output)) {
        evbuffer_drain(channel->output, frame->received - channel->acknowledged);
        channel->acknowledged = frame->received;
        channel->sent = MAX(channel->sent, channel->acknowledged);
        channel->progress_us = channel->heard_us;
    }
    flush_soon(channel);
    if (was_congested && !channel_is_congested(channel))
        channel->handlers->drained(channel->owner);
}

/* What comes after a gap is dropped, since it will be sent again with what is missing. */
static void take_bytes(struct channel *channel, const struct frame *frame)
{
    struct channels *set = channel->set;
    uint64_t end = frame->offset + frame->size;

    if (frame->size > 0 && end <= channel->received)
        channel->told_received = 0; /* our acknowledgement was lost */
    if (frame->offset > channel->received || end <= channel->received || end > channel->told_limit)
        return;
    size_t seen = channel->received - frame->offset;
    channel->received = end;
    set->unfinished_bytes -= channel->framer.held_bytes;
    framer_feed(&channel->framer, frame->data + seen, frame->size - seen, LINE_MAX_BYTES, on_line, channel);
    set->unfinished_bytes += channel->framer.held_bytes;
    channel->is_broken |= channel->framer.held_bytes > WINDOW_BYTES && set->unfinished_bytes > UNFINISHED_MAX_BYTES;
    if (channel->is_broken && !channel->is_closed)
        give_up(channel);
}

static struct channel *find_or_accept(struct channels *set, const struct frame *frame)
{
    struct channel **found = tfind(&frame->channel, &set->by_number, by_number);

    if (found)
        return (*found)->peer == frame->sender ? *found : NULL;
    if (frame->kind == FRAME_OPEN && set->accept && set->count < MAX_ACCEPTED) {
        struct channel *channel = add(set, frame->sender, frame->channel);
        set->accept(set->context, channel);
        if (channel->handlers)
            return channel;
        forget(channel);
    }
    if (frame->kind == FRAME_OPEN || frame->kind == FRAME_DATA)
        send_bare(set, frame->sender, FRAME_RESET, frame->channel);
    return NULL;
}

void channels_take_frame(void *context, struct text message)
{
    struct channels *set = context;
    struct frame frame;

    if (!frame_read(message.data, message.size, &frame))
        return;
    if (frame.kind == FRAME_ROOM) {
        if (set->room)
            set->room(set->context, frame.sender);
        return;
    }
    struct channel *channel = find_or_accept(set, &frame);
    if (!channel)
        return;
    if (frame.kind == FRAME_FINISH || frame.kind == FRAME_RESET) {
        forget(channel);
        channel->handlers->closed(channel->owner, frame.kind == FRAME_FINISH);
        return;
    }
    channel->has_heard = true;
    channel->heard_us = monotonic_us();
    take_acknowledgement(channel, &frame);
    if (!channel->is_closed)
        take_bytes(channel, &frame);
}

static void review(struct channel *channel)
{
    uint64_t now_us = monotonic_us();

    if (now_us - channel->heard_us > SILENCE_MS * US_A_MS) {
        give_up(channel);
    } else if (channel->sent > channel->acknowledged && now_us - channel->progress_us > RESEND_MS * US_A_MS) {
        channel->sent = channel->acknowledged;
        flush_soon(channel);
    } else if (channel->told_received < channel->received || now_us - channel->sent_us > KEEPALIVE_MS * US_A_MS) {
        send_piece(channel, 0);
    }
}

/* A closed channel stays in the list until it is freed, so handlers may close any. */
static void on_tick(EVENT_ARGUMENTS(context))
{
    struct channels *set = context;
    struct channel *channel;

    LIST_FOREACH(channel, &set->all, link)
        if (!channel->is_closed)
            review(channel);
}

void channels_start(struct channels *set)
{
    set->tick = timer_every(set->base, TICK_MS, on_tick, set);
}

void channels_stop(struct channels *set)
{
    struct channel *channel;

    event_drop(&set->tick);
    LIST_FOREACH(channel, &set->all, link)
        if (!channel->is_closed)
            give_up(channel);
}

void channels_offer_room(struct channels *set, uint64_t peer)
{
    send_bare(set, peer, FRAME_ROOM, 0);
}

struct channel *channel_open(struct channels *set, uint64_t peer, const struct channel_handlers *handlers, void *owner)
{
    struct channel *channel = add(set, peer, random_name());

    channel_own(channel, handlers, owner);
    return channel;
}

void channel_own(struct channel *channel, const struct channel_handlers *handlers, void *owner)
{
    channel->handlers = handlers;
    channel->owner = owner;
}

uint64_t channel_peer(const struct channel *channel)
{
    return channel->peer;
}

void channel_write(struct channel *channel, enum message_kind kind, struct text text)
{
    if (evbuffer_add(channel->output, &(char){ (char)kind }, 1) < 0 ||
        evbuffer_add(channel->output, text.data, text.size) < 0 || evbuffer_add(channel->output, "\n", 1) < 0)
        abort();
    flush_soon(channel);
}

bool channel_is_congested(const struct channel *channel)
{
    return evbuffer_get_length(channel->output) > WINDOW_BYTES;
}

void channel_pause(struct channel *channel, bool paused)
{
    if (channel->is_paused && !paused)
        flush_soon(channel);
    channel->is_paused = paused;
}
