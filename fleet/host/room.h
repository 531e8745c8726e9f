/*
 * Whether a run could start here at once. Runs wait at their gateway, unclaimed, so that a host's death takes none of
 * them with it. Gateways that were turned away get the freed places in turn.
 */
#pragma once

#include "fleet/net/channel.h"
#include "fleet/wire/presence.h"

#define ROOM_MAX_WAITING 256

struct place {
    LIST_ENTRY(place) link;
    const char *key;
    unsigned count;     /* 0 while it is not taken */
    uint64_t passed_us; /* when the daemon got the run, for as long as it has not started it */
};

struct room {
    struct channels *channels;
    const int64_t *load; /* the daemon's */
    LIST_HEAD(, place) places;
    struct turn {
        uint64_t gateway;
        uint64_t offered_us; /* 0 while it waits for a place */
    } turns[ROOM_MAX_WAITING];
    size_t turn_count;
};

/* MESSAGE_CALL if there is room, and otherwise the answer. */
enum message_kind room_ask(struct room *room, uint64_t gateway, const char *key, unsigned count);

void room_take(struct room *room, struct place *place, const char *key, unsigned count);
void room_leave(struct room *room, struct place *place);
int64_t room_busy(const struct room *room);

/* Offers what is free. Time frees places too, so a timer calls it. */
void room_review(struct room *room);
