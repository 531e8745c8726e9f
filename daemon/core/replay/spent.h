/*
 * The replay cache's spent ids on disk, apart from the log, whose records may be rotated away sooner. Each has a slot
 * that is rewritten in place, so the file needs no compacting and noting a run's end needs no room.
 */
#pragma once

#include "daemon/core/replay/replay_cache.h"

struct spent {
    int fd;              /* borrowed */
    uint32_t slot_count; /* the header is slot 0 */
    uint32_t free_count, free_capacity;
    uint32_t *free_slots;
    uint32_t retired_count; /* free, but left as they were found */
    uint32_t serial_capacity;
    uint64_t *serials; /* of each slot, or 0 */
    struct spent_tally tally;
};

/* Puts every id of the open file into the cache, and calls `found` with each entry, which is not settled yet. */
int spent_load(struct spent *spent, int file, const char *path, struct replay_cache *cache,
               void (*found)(void *context, struct replay_entry *entry), void *context, struct error *error);
void spent_clear(struct spent *spent);

/* After loading and before any write: whether ids that were sealed, and may be unexpired, are gone. */
bool spent_lacks(const struct spent *spent, const struct spent_tally *sealed);

/* Puts new ids beyond the first `slots` slots, so that they cannot hide a gap before it is on record. */
void spent_retire(struct spent *spent, uint32_t slots);

/* Gives the entry a slot if it has none. Returns -1 with errno. */
int spent_write(struct spent *spent, struct replay_entry *entry);

/* For a run that was not released after all. Keeps errno. */
void spent_erase(struct spent *spent, struct replay_entry *entry);

/* For an id that has expired. Returns whether it was the last, so that the file has shrunk. */
bool spent_recycle(struct spent *spent, uint32_t slot);
