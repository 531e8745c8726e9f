#include "fleet/host/room.h"

#define OFFER_MS 50
/* The daemon holds such a run back, for its key's grant or for clients of its own. */
#define STALLED_MS 250

struct census {
    int64_t busy;
    bool has_key, key_is_stalled;
};

static struct census count_places(const struct room *room, const char *key)
{
    struct census census = { 0 };
    uint64_t now_us = monotonic_us();
    const struct place *place;

    LIST_FOREACH(place, &room->places, link) {
        bool is_stalled = place->passed_us && now_us - place->passed_us > STALLED_MS * US_A_MS;
        bool is_keys = strcmp(place->key, key) == 0;

        census.busy += is_stalled ? 0 : place->count;
        census.has_key |= is_keys;
        census.key_is_stalled |= is_keys && is_stalled;
    }
    return census;
}

int64_t room_busy(const struct room *room)
{
    return count_places(room, "").busy;
}

static void end_turn(struct room *room, size_t index)
{
    memmove(&room->turns[index], &room->turns[index + 1], (--room->turn_count - index) * sizeof *room->turns);
}

/* Counts the places that are kept for other gateways, and ends this one's turn. */
static int64_t use_turn(struct room *room, uint64_t gateway)
{
    int64_t kept = 0;

    for (size_t i = room->turn_count; i-- > 0;) {
        if (room->turns[i].offered_us && room->turns[i].gateway == gateway)
            end_turn(room, i);
        else
            kept += room->turns[i].offered_us != 0;
    }
    return kept;
}

static void await_turn(struct room *room, uint64_t gateway)
{
    for (size_t i = 0; i < room->turn_count; i++)
        if (room->turns[i].gateway == gateway)
            return;
    if (room->turn_count < ROOM_MAX_WAITING)
        room->turns[room->turn_count++] = (struct turn){ gateway };
}

enum message_kind room_ask(struct room *room, uint64_t gateway, const char *key, unsigned count)
{
    struct census census = count_places(room, key);
    int64_t kept = use_turn(room, gateway), most = room->load[LOAD_MAX_RUNNING];

    if (census.key_is_stalled)
        return MESSAGE_NOT_NOW;
    /* The daemon judges a pair that could never fit. */
    if (census.busy + kept + MIN(count, most) <= most)
        return MESSAGE_CALL;
    if (!census.has_key && census.busy >= most && census.busy + count <= room->load[LOAD_PLACES])
        return MESSAGE_CALL;
    if (census.busy + kept < most)
        return MESSAGE_NOT_NOW;
    await_turn(room, gateway);
    return MESSAGE_FULL;
}

void room_take(struct room *room, struct place *place, const char *key, unsigned count)
{
    *place = (struct place){ .key = key, .count = count };
    LIST_INSERT_HEAD(&room->places, place, link);
}

void room_leave(struct room *room, struct place *place)
{
    if (place->count == 0)
        return;
    LIST_REMOVE(place, link);
    place->count = 0;
    room_review(room);
}

void room_review(struct room *room)
{
    int64_t free_places = room->turn_count > 0 ? room->load[LOAD_MAX_RUNNING] - room_busy(room) : 0;
    uint64_t now_us = monotonic_us();

    for (size_t i = 0; i < room->turn_count;) {
        struct turn *turn = &room->turns[i];

        if (turn->offered_us && now_us - turn->offered_us > OFFER_MS * US_A_MS) {
            end_turn(room, i);
            continue;
        }
        if (!turn->offered_us && free_places > 0) {
            turn->offered_us = now_us;
            channels_offer_room(room->channels, turn->gateway);
        }
        free_places--;
        i++;
    }
}
