/*
 * Lines of any length between a gateway and a host, in order and each once. NATS drops messages when a server goes or
 * a reader is slow, so bytes are numbered, acknowledged and sent again, and the reader says how many it has room for.
 */
#pragma once

#include "fleet/net/loop.h"
#include "fleet/wire/message.h"

#include <sys/queue.h>

#define SILENCE_MS 3500 /* after which the other end counts as dead */

struct channel;

struct channel_handlers {
    void (*line)(void *owner, enum message_kind kind, struct text text);
    void (*drained)(void *owner); /* it is no longer congested */
    /* The other end has closed it or is silent, and it is gone. `finished`: the client has the answer. */
    void (*closed)(void *owner, bool finished);
};

/* The caller fills in the fields down to `context`. */
struct channels {
    struct event_base *base;
    uint64_t address;
    void (*send)(void *context, uint64_t peer, struct text frame);
    size_t (*max_frame_bytes)(void *context);
    void (*accept)(void *context, struct channel *channel); /* a host's. It calls channel_own, or it is refused */
    void (*room)(void *context, uint64_t peer);             /* a gateway's */
    void *context;

    LIST_HEAD(, channel) all;
    void *by_number;
    size_t count, unfinished_bytes;
    struct event *tick;
};

void channels_start(struct channels *set);
/* Resets every channel, and tells its owner. */
void channels_stop(struct channels *set);
void channels_take_frame(void *set, struct text message);
void channels_offer_room(struct channels *set, uint64_t peer);

struct channel *channel_open(struct channels *set, uint64_t peer, const struct channel_handlers *handlers, void *owner);
void channel_own(struct channel *channel, const struct channel_handlers *handlers, void *owner);
uint64_t channel_peer(const struct channel *channel);

/* `text` holds no newline. */
void channel_write(struct channel *channel, enum message_kind kind, struct text text);
bool channel_is_congested(const struct channel *channel);
/* While it is paused, only what the other end was already allowed to send still comes. */
void channel_pause(struct channel *channel, bool paused);

/* No handler is called after it, and what was not yet sent is dropped. `channel` may be NULL. */
void channel_close(struct channel *channel, bool finished);
