/* The ids of requests that are reserved or spent, for as long as they could be sent again. */
#pragma once

#include "daemon/config/config.h"
#include "proto/audit/seal.h"
#include "proto/base/events.h"
#include "proto/wire/envelope.h"

#include <sys/queue.h>

#define REPLAY_CACHE_MAX_ENTRIES 1000000
#define REPLAY_REMEMBER_S 45 /* after a run's end: clients rely on it to tell that an expired request never ran */
#define REPLAY_CACHE_KEY_ENTRIES 100 /* what a key may hold however full the cache is */
#define REPLAY_SWEEP_ENTRIES 512

enum replay_state { REPLAY_QUEUED, REPLAY_RUNNING, REPLAY_FINISHED, REPLAY_LOST };

struct replay_entry {
    char id[RUN_ID_BYTES];
    uint8_t state, outcome;
    bool owed;                /* the run has ended, but the log had no room to say so */
    uint32_t slot;            /* in the file of spent ids; 0 before release */
    struct audit_place place; /* of the run's latest record */
    int64_t expires_at;
    uint64_t keep_until_us;       /* by the monotonic clock too, so that a step forward and back frees nothing early */
    void *owner;                  /* while it is queued or running */
    struct replay_holder *holder; /* the key that it counts against; none if it is from an earlier start */
    TAILQ_ENTRY(replay_entry) link;
};

extern const char *const replay_state_names[];

/* `expired` is told of each entry just before it is forgotten. */
typedef void replay_expired(void *context, const struct replay_entry *entry);

struct replay_cache *replay_cache_new(struct event_base *base, const struct settings *settings, replay_expired *expired,
                                      void *context);
void replay_cache_free(struct replay_cache *cache);

struct replay_entry *replay_cache_find(const struct replay_cache *cache, const char *id);

/* For a request that is refused as a replay: its entry, or a lost one if it is among the missing. */
const struct replay_entry *replay_cache_recall(const struct replay_cache *cache, const char *id);

/* Says which requests may have run although their ids are not here. */
void replay_cache_set_missing(struct replay_cache *cache, struct request_span missing);
/* The same for requests that expired by `expires_at`. It holds only while they are expired, so it stops no run. */
void replay_cache_set_forgotten(struct replay_cache *cache, int64_t expires_at);
bool replay_cache_may_miss(const struct replay_cache *cache, int64_t issued_at, int64_t expires_at);

/* NULL, with BUSY, when the key has used up its share. */
struct replay_entry *replay_cache_reserve(struct replay_cache *cache, const char *id, const char *key_id,
                                          int64_t expires_at, struct error *error);

/* For an id from an earlier start, for which there is always room. */
struct replay_entry *replay_cache_add(struct replay_cache *cache, const char *id, int64_t expires_at);

/* For an id from an earlier start, whose monotonic clock may have been another boot's. */
void replay_cache_keep_until(const struct replay_cache *cache, struct replay_entry *entry, uint64_t until_us);

/* For a request that was refused before release: it may be sent again. */
void replay_cache_forget(struct replay_cache *cache, struct replay_entry *entry);

/* For a released run that has ended, and whose end is on record: its id may now expire. */
void replay_cache_settle(struct replay_cache *cache, struct replay_entry *entry);

/*
 * Looks at the next REPLAY_SWEEP_ENTRIES settled ids, and forgets those that have expired by both clocks. Returns
 * whether there are more to look at. A timer calls it.
 */
bool replay_cache_sweep(struct replay_cache *cache, int64_t now, uint64_t now_us);
