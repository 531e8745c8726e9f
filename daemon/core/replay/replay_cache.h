/* The ids of requests that are reserved or spent, for as long as they could be sent again. */
#pragma once

#include "daemon/config/config.h"
#include "proto/audit/segment.h"
#include "proto/base/events.h"
#include "proto/wire/envelope.h"

#include <sys/queue.h>

#define REPLAY_CACHE_MAX_ENTRIES 1000000
#define REPLAY_REMEMBER_S 45 /* after a run's end: clients rely on it to tell that an expired request never ran */

enum replay_state { REPLAY_QUEUED, REPLAY_RUNNING, REPLAY_FINISHED, REPLAY_LOST };

struct replay_entry {
    char id[RUN_ID_BYTES];
    uint8_t state, outcome;
    bool owed;                /* the run has ended, but the log had no room to say so */
    uint32_t slot;            /* in the file of spent ids; 0 before release */
    struct audit_place place; /* of the run's latest record */
    int64_t expires_at;
    uint64_t keep_until_us; /* by the monotonic clock too, so that a step forward and back frees nothing early */
    void *owner;            /* while it is queued or running */
    TAILQ_ENTRY(replay_entry) link;
};

extern const char *const replay_state_names[];

/* `expired` is told of each entry just before it is forgotten. */
typedef void replay_expired(void *context, const struct replay_entry *entry);

struct replay_cache *replay_cache_new(struct event_base *base, const struct settings *settings, replay_expired *expired,
                                      void *context);
void replay_cache_free(struct replay_cache *cache);

struct replay_entry *replay_cache_find(const struct replay_cache *cache, const char *id);

/* NULL, with BUSY, when it is full. */
struct replay_entry *replay_cache_reserve(struct replay_cache *cache, const char *id, int64_t expires_at,
                                          struct error *error);

/* For an id from an earlier start, whose monotonic clock may have been another boot's. */
void replay_cache_keep_until(const struct replay_cache *cache, struct replay_entry *entry, uint64_t until_us);

/* For a request that was refused before release: it may be sent again. */
void replay_cache_forget(struct replay_cache *cache, struct replay_entry *entry);

/* For a released run that has ended, and whose end is on record: its id may now expire. */
void replay_cache_settle(struct replay_cache *cache, struct replay_entry *entry);

/* Forgets the settled ids that have expired by both clocks. A timer calls it. */
void replay_cache_sweep(struct replay_cache *cache, int64_t now, uint64_t now_us);
