#include "daemon/core/replay/replay_cache.h"

#include <search.h>

#define SWEEP_MS 10000
#define HELD_PER_FREE 9 /* so a key may take nine tenths of the room that the others leave */

const char *const replay_state_names[] = { "queued", "running", "finished", "lost" };

struct replay_holder {
    char key_id[SHA256_HEX_BYTES];
    size_t count;
};

struct replay_cache {
    const struct settings *settings;
    replay_expired *expired;
    void *context;
    void *by_id, *holders;
    size_t count;
    TAILQ_HEAD(, replay_entry) settled;
    struct event *sweep;
    struct replay_entry *unswept; /* where the sweep goes on, if one is under way */
    struct request_span missing;
    int64_t forgotten_expires_at;
};

/* An entry begins with its id, and so does a holder. */
static int by_id(const void *left, const void *right)
{
    return strcmp(left, right);
}

bool replay_cache_sweep(struct replay_cache *cache, int64_t now, uint64_t now_us)
{
    if (!cache->unswept)
        cache->unswept = TAILQ_FIRST(&cache->settled);
    for (int seen = 0; cache->unswept && seen < REPLAY_SWEEP_ENTRIES; seen++) {
        struct replay_entry *entry = cache->unswept;
        cache->unswept = TAILQ_NEXT(entry, link);
        if (entry->expires_at <= now && entry->keep_until_us <= now_us) {
            TAILQ_REMOVE(&cache->settled, entry, link);
            cache->expired(cache->context, entry);
            replay_cache_forget(cache, entry);
        }
    }
    if (!TAILQ_EMPTY(&cache->settled))
        timer_start(cache->sweep, cache->unswept ? 0 : SWEEP_MS);
    return cache->unswept != NULL;
}

static void on_sweep(EVENT_ARGUMENTS(context))
{
    replay_cache_sweep(context, time(NULL), monotonic_us());
}

struct replay_cache *replay_cache_new(struct event_base *base, const struct settings *settings, replay_expired *expired,
                                      void *context)
{
    struct replay_cache *cache = must(calloc(1, sizeof *cache));

    *cache = (struct replay_cache){ settings, expired, context };
    TAILQ_INIT(&cache->settled);
    cache->sweep = must(evtimer_new(base, on_sweep, cache));
    return cache;
}

void replay_cache_free(struct replay_cache *cache)
{
    tdestroy(cache->by_id, free);
    tdestroy(cache->holders, free);
    event_free(cache->sweep);
    free(cache);
}

struct replay_entry *replay_cache_find(const struct replay_cache *cache, const char *id)
{
    struct replay_entry *const *found = tfind(id, &cache->by_id, by_id);
    return found ? *found : NULL;
}

const struct replay_entry *replay_cache_recall(const struct replay_cache *cache, const char *id)
{
    static const struct replay_entry missing = { .state = REPLAY_LOST };
    const struct replay_entry *entry = replay_cache_find(cache, id);

    return entry ? entry : &missing;
}

void replay_cache_set_missing(struct replay_cache *cache, struct request_span missing)
{
    cache->missing = missing;
}

void replay_cache_set_forgotten(struct replay_cache *cache, int64_t expires_at)
{
    cache->forgotten_expires_at = MAX(cache->forgotten_expires_at, expires_at);
}

bool replay_cache_may_miss(const struct replay_cache *cache, int64_t issued_at, int64_t expires_at)
{
    if (cache->forgotten_expires_at > 0 && expires_at <= MIN(cache->forgotten_expires_at, time(NULL)))
        return true;
    return issued_at <= cache->missing.issued_at && expires_at <= cache->missing.expires_at;
}

struct replay_entry *replay_cache_reserve(struct replay_cache *cache, const char *id, const char *key_id,
                                          int64_t expires_at, struct error *error)
{
    struct replay_holder *const *found = tfind(key_id, &cache->holders, by_id);
    struct replay_holder *holder = found ? *found : NULL;
    size_t room = REPLAY_CACHE_MAX_ENTRIES - MIN(cache->count, REPLAY_CACHE_MAX_ENTRIES);

    if (holder && holder->count >= MAX(REPLAY_CACHE_KEY_ENTRIES, HELD_PER_FREE * room)) {
        error_set(error, REASON_BUSY,
                  "the daemon remembers %zu unexpired requests of this key, which is all of its share; try again "
                  "shortly, and sign shorter lifetimes",
                  holder->count);
        return NULL;
    }
    if (!holder) {
        holder = must(calloc(1, sizeof *holder));
        memcpy(holder->key_id, key_id, strnlen(key_id, sizeof holder->key_id - 1));
        must(tsearch(holder, &cache->holders, by_id));
    }
    struct replay_entry *entry = replay_cache_add(cache, id, expires_at);
    entry->holder = holder;
    holder->count++;
    return entry;
}

struct replay_entry *replay_cache_add(struct replay_cache *cache, const char *id, int64_t expires_at)
{
    struct replay_entry *entry = must(calloc(1, sizeof *entry));
    memcpy(entry->id, id, sizeof entry->id - 1);
    entry->expires_at = expires_at;
    entry->keep_until_us = monotonic_us() + (uint64_t)MAX(expires_at - time(NULL), 0) * 1000000;
    must(tsearch(entry, &cache->by_id, by_id));
    cache->count++;
    return entry;
}

void replay_cache_keep_until(const struct replay_cache *cache, struct replay_entry *entry, uint64_t until_us)
{
    const struct settings *settings = cache->settings;
    uint64_t latest_us = monotonic_us() + ((uint64_t)settings->max_lifetime_s + settings->max_skew_s) * 1000000;

    entry->keep_until_us = MAX(entry->keep_until_us, MIN(until_us, latest_us));
}

void replay_cache_forget(struct replay_cache *cache, struct replay_entry *entry)
{
    tdelete(entry, &cache->by_id, by_id);
    cache->count--;
    if (entry->holder && --entry->holder->count == 0) {
        tdelete(entry->holder, &cache->holders, by_id);
        free(entry->holder);
    }
    free(entry);
}

void replay_cache_settle(struct replay_cache *cache, struct replay_entry *entry)
{
    entry->keep_until_us = MAX(entry->keep_until_us, monotonic_us() + REPLAY_REMEMBER_S * 1000000ULL);
    if (TAILQ_EMPTY(&cache->settled))
        timer_start(cache->sweep, SWEEP_MS);
    TAILQ_INSERT_TAIL(&cache->settled, entry, link);
}
