#include "daemon/core/replay/spent.h"

#include "proto/messages/report.h"

#include <endian.h>
#include <sodium.h>

/* Numbers are little-endian. A slot never spans two sectors, so a power loss cannot tear one. */
struct slot {
    uint8_t id[16];
    uint8_t state; /* a replay_state; 0 is a free slot, since a queued id is not spent */
    uint8_t outcome, owed, padding[5];
    uint64_t expires_at, keep_until_us, segment, offset, reserved;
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
    struct error error;

    sodium_bin2hex(id, sizeof id, slot->id, sizeof slot->id);
    if (slot->state == 0 || replay_cache_find(cache, id))
        return NULL;
    struct replay_entry *entry =
        replay_cache_reserve(cache, id, (int64_t)(le64toh(slot->expires_at) & INT64_MAX), &error);
    if (!entry)
        return NULL;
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

    *spent = (struct spent){ .fd = file };
    if (check_header(spent, path, error) < 0)
        return -1;
    while ((got = pread(spent->fd, slots, sizeof slots, (off_t)(spent->slot_count * sizeof *slots))) >=
           (ssize_t)sizeof *slots) {
        for (size_t i = 0; i < (size_t)got / sizeof *slots; i++, spent->slot_count++) {
            struct replay_entry *entry = restore(cache, &slots[i], spent->slot_count);
            if (entry)
                found(context, entry);
            else
                mark_free(spent, spent->slot_count);
        }
    }
    return got < 0 ? error_invalid(error, "cannot read %s: %s", path, strerror(errno)) : 0;
}

void spent_clear(struct spent *spent)
{
    free(spent->free_slots);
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
    if (entry->slot == 0)
        entry->slot = spent->free_count > 0 ? spent->free_slots[--spent->free_count] : spent->slot_count++;
    return write_slot(spent, entry->slot, &slot);
}

void spent_erase(struct spent *spent, struct replay_entry *entry)
{
    int saved = errno;

    if (entry->slot != 0) {
        write_slot(spent, entry->slot, &(struct slot){ 0 });
        spent_recycle(spent, entry->slot);
    }
    entry->slot = 0;
    errno = saved;
}

void spent_recycle(struct spent *spent, uint32_t slot)
{
    mark_free(spent, slot);
    if (spent->free_count + 1 < spent->slot_count || ftruncate(spent->fd, sizeof header) < 0)
        return;
    free(spent->free_slots);
    *spent = (struct spent){ .fd = spent->fd, .slot_count = 1 };
}
