#include "daemon/core/replay/replay_cache.h"

#include <search.h>

#define SWEEP_MS 10000

const char *const replay_state_names[] = { "queued", "running", "finished", "lost" };

struct replay_cache {
    const struct settings *settings;
    replay_expired *expired;
    void *context;
    void *by_id;
    size_t count;
    TAILQ_HEAD(, replay_entry) settled;
    struct event *sweep;
};

/* An entry begins with its id. */
static int by_id(const void *left, const void *right)
{
    return strcmp(left, right);
}

void replay_cache_sweep(struct replay_cache *cache, int64_t now, uint64_t now_us)
{
    for (struct replay_entry *entry = TAILQ_FIRST(&cache->settled), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->expires_at <= now && entry->keep_until_us <= now_us) {
            TAILQ_REMOVE(&cache->settled, entry, link);
            cache->expired(cache->context, entry);
            replay_cache_forget(cache, entry);
        }
    }
    if (!TAILQ_EMPTY(&cache->settled))
        timer_start(cache->sweep, SWEEP_MS);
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
    event_free(cache->sweep);
    free(cache);
}

struct replay_entry *replay_cache_find(const struct replay_cache *cache, const char *id)
{
    struct replay_entry *const *found = tfind(id, &cache->by_id, by_id);
    return found ? *found : NULL;
}

struct replay_entry *replay_cache_reserve(struct replay_cache *cache, const char *id, int64_t expires_at,
                                          struct error *error)
{
    if (cache->count >= REPLAY_CACHE_MAX_ENTRIES) {
        error_set(error, REASON_BUSY,
                  "the daemon remembers %d unexpired requests, its most; try again shortly, and sign shorter lifetimes",
                  REPLAY_CACHE_MAX_ENTRIES);
        return NULL;
    }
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
    free(entry);
}

void replay_cache_settle(struct replay_cache *cache, struct replay_entry *entry)
{
    entry->keep_until_us = MAX(entry->keep_until_us, monotonic_us() + REPLAY_REMEMBER_S * 1000000ULL);
    if (TAILQ_EMPTY(&cache->settled))
        timer_start(cache->sweep, SWEEP_MS);
    TAILQ_INSERT_TAIL(&cache->settled, entry, link);
}
