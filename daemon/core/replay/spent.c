#include "daemon/core/replay/spent.h"

#include "proto/messages/report.h"

#include <endian.h>
#include <sodium.h>

/* Numbers are little-endian. A slot never spans two sectors, so a power loss cannot tear one. */
struct slot {
    uint8_t id[16];
    uint8_t state; /* a replay_state; 0 is a free slot, since a queued id is not spent */
    uint8_t outcome, owed, padding;
    uint32_t check;
    uint64_t expires_at, keep_until_us, segment, offset, serial;
};

_Static_assert(sizeof(struct slot) == 64, "the size is part of the format");
_Static_assert(REPLAY_RUNNING == 1 && REPLAY_FINISHED == 2 && REPLAY_LOST == 3, "the numbers are part of the format");
_Static_assert(OUTCOME_EXITED == 0 && OUTCOME_LOST == 8, "the numbers are part of the format");

static const char header[sizeof(struct slot)] = "sallyport spent ids, version 1\n";

static int write_slot(const struct spent *spent, uint32_t number, const void *slot)
{
    errno = ENOSPC; /* what a short write means */
    return pwrite(spent->fd, slot, sizeof header, (off_t)(number * sizeof header)) == sizeof header ? 0 : -1;
}

static uint32_t check_of(struct slot slot)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    uint8_t hash[crypto_shorthash_BYTES];

    slot.check = 0;
    crypto_shorthash(hash, (const uint8_t *)&slot, sizeof slot, key);
    memcpy(&slot.check, hash, sizeof slot.check);
    return slot.check;
}

/* 0 for a slot that is blank or garbled. Those of version 0.1.0 have no check, and count as the first. */
static uint64_t serial_of(const struct slot *slot)
{
    if (slot->serial == 0 && slot->check == 0)
        return slot->state != 0;
    return slot->check == check_of(*slot) ? le64toh(slot->serial) : 0;
}

static void count_slot(struct spent *spent, uint32_t number, uint64_t serial)
{
    struct spent_tally *tally = &spent->tally;

    if (number >= spent->serial_capacity) {
        uint32_t capacity = MAX(64, 2 * number);
        spent->serials = must(reallocarray(spent->serials, capacity, sizeof *spent->serials));
        spent->serial_capacity = capacity;
    }
    while (tally->slots <= number)
        spent->serials[tally->slots++] = 0;
    tally->used += serial != 0 && spent->serials[number] == 0;
    tally->sum += serial - spent->serials[number];
    tally->serial = MAX(tally->serial, serial);
    spent->serials[number] = serial;
}

static uint64_t serial_at(const struct spent *spent, uint64_t number)
{
    return number > 0 && number < spent->tally.slots ? spent->serials[number] : 0;
}

static int store(struct spent *spent, uint32_t number, struct slot slot, uint64_t serial)
{
    slot.serial = htole64(serial);
    slot.check = check_of(slot);
    if (write_slot(spent, number, &slot) < 0)
        return -1;
    count_slot(spent, number, serial);
    return 0;
}

static void mark_free(struct spent *spent, uint32_t slot)
{
    if (spent->free_count == spent->free_capacity) {
        spent->free_capacity = MAX(64, 2 * spent->free_capacity);
        spent->free_slots = must(reallocarray(spent->free_slots, spent->free_capacity, sizeof *spent->free_slots));
    }
    spent->free_slots[spent->free_count++] = slot;
}

static struct replay_entry *restore(struct replay_cache *cache, const struct slot *slot, uint32_t number)
{
    char id[RUN_ID_BYTES];

    sodium_bin2hex(id, sizeof id, slot->id, sizeof slot->id);
    if (slot->state == 0 || replay_cache_find(cache, id))
        return NULL;
    struct replay_entry *entry = replay_cache_add(cache, id, (int64_t)(le64toh(slot->expires_at) & INT64_MAX));
    replay_cache_keep_until(cache, entry, le64toh(slot->keep_until_us));
    entry->state = MIN(slot->state, REPLAY_LOST);
    entry->outcome = MIN(slot->outcome, OUTCOME_LOST);
    entry->owed = slot->owed != 0;
    entry->slot = number;
    entry->place = (struct audit_place){ le64toh(slot->segment), le64toh(slot->offset) };
    return entry;
}

static int check_header(struct spent *spent, const char *path, struct error *error)
{
    char first[sizeof header];
    ssize_t got = pread(spent->fd, first, sizeof first, 0);

    if (got < 0 || (got == 0 && (write_slot(spent, 0, header) < 0 || fdatasync(spent->fd) < 0)))
        return error_invalid(error, "cannot use %s: %s", path, strerror(errno));
    if (got > 0 && (got != sizeof first || memcmp(first, header, sizeof header) != 0))
        return error_invalid(error,
                             "%s is damaged or of a later format version, so requests could run twice; wait until "
                             "those already signed have expired, then remove it",
                             path);
    spent->slot_count = 1;
    return 0;
}

int spent_load(struct spent *spent, int file, const char *path, struct replay_cache *cache,
               void (*found)(void *context, struct replay_entry *entry), void *context, struct error *error)
{
    struct slot slots[256];
    ssize_t got;

    *spent = (struct spent){ .fd = file, .tally.slots = 1 };
    if (check_header(spent, path, error) < 0)
        return -1;
    while ((got = pread(spent->fd, slots, sizeof slots, (off_t)(spent->slot_count * sizeof *slots))) >=
           (ssize_t)sizeof *slots) {
        for (size_t i = 0; i < (size_t)got / sizeof *slots; i++, spent->slot_count++) {
            struct replay_entry *entry = restore(cache, &slots[i], spent->slot_count);
            count_slot(spent, spent->slot_count, serial_of(&slots[i]));
            if (!entry) {
                mark_free(spent, spent->slot_count);
                continue;
            }
            spent->tally.held.expires_at = MAX(spent->tally.held.expires_at, entry->expires_at);
            found(context, entry);
        }
    }
    return got < 0 ? error_invalid(error, "cannot read %s: %s", path, strerror(errno)) : 0;
}

void spent_clear(struct spent *spent)
{
    free(spent->free_slots);
    free(spent->serials);
}

bool spent_lacks(const struct spent *spent, const struct spent_tally *sealed)
{
    uint64_t used = 0, sum = 0;

    for (uint64_t number = 1; number < MIN(sealed->slots, spent->tally.slots); number++) {
        used += spent->serials[number] != 0;
        sum += spent->serials[number];
    }
    return sealed->held.expires_at > time(NULL) && (used < sealed->used || sum < sealed->sum);
}

void spent_retire(struct spent *spent, uint32_t slots)
{
    slots = MAX(slots, spent->slot_count);
    spent->retired_count += spent->free_count + slots - spent->slot_count;
    spent->free_count = 0;
    spent->slot_count = slots;
}

int spent_write(struct spent *spent, struct replay_entry *entry)
{
    struct slot slot = {
        .state = entry->state,
        .outcome = entry->outcome,
        .owed = entry->owed,
        .expires_at = htole64((uint64_t)entry->expires_at),
        .keep_until_us = htole64(entry->keep_until_us),
        .segment = htole64(entry->place.segment),
        .offset = htole64(entry->place.offset),
    };

    sodium_hex2bin(slot.id, sizeof slot.id, entry->id, sizeof entry->id - 1, NULL, NULL, NULL);
    uint64_t serial = serial_at(spent, entry->slot);
    if (entry->slot == 0)
        entry->slot = spent->free_count > 0 ? spent->free_slots[--spent->free_count] : spent->slot_count++;
    return store(spent, entry->slot, slot, serial != 0 ? serial : spent->tally.serial + 1);
}

void spent_erase(struct spent *spent, struct replay_entry *entry)
{
    int saved = errno;

    if (entry->slot != 0) {
        store(spent, entry->slot, (struct slot){ 0 }, spent->tally.serial + 1);
        spent_recycle(spent, entry->slot);
    }
    entry->slot = 0;
    errno = saved;
}

bool spent_recycle(struct spent *spent, uint32_t slot)
{
    mark_free(spent, slot);
    if (spent->free_count + spent->retired_count + 1 < spent->slot_count || ftruncate(spent->fd, sizeof header) < 0)
        return false;
    struct spent_tally tally = { .slots = 1, .serial = spent->tally.serial, .missing = spent->tally.missing };
    spent_clear(spent);
    *spent = (struct spent){ .fd = spent->fd, .slot_count = 1, .tally = tally };
    return true;
}
