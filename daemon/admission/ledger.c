#include "daemon/admission/ledger.h"

#include "daemon/audit/audit.h"

#include <search.h>

#define LEDGER_MAX_ENTRIES 1000000
#define SWEEP_MS 10000

const char *const ledger_state_names[] = { "queued", "running", "finished", "lost" };

struct ledger {
    struct daemon *daemon;
    void *by_id;
    size_t count;
    TAILQ_HEAD(, ledger_entry) settled;
    struct event *sweep;
};

/* An entry begins with its id. */
static int by_id(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void on_sweep(EVENT_ARGUMENTS(context))
{
    struct ledger *ledger = context;
    int64_t now = time(NULL);
    uint64_t now_us = monotonic_us();

    for (struct ledger_entry *entry = TAILQ_FIRST(&ledger->settled), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->expires_at <= now && entry->keep_until_us <= now_us) {
            TAILQ_REMOVE(&ledger->settled, entry, link);
            audit_forget(ledger->daemon->audit, entry);
            ledger_forget(ledger, entry);
        }
    }
    if (!TAILQ_EMPTY(&ledger->settled))
        timer_start(ledger->sweep, SWEEP_MS);
}

struct ledger *ledger_new(struct daemon *daemon)
{
    struct ledger *ledger = must(calloc(1, sizeof *ledger));

    ledger->daemon = daemon;
    TAILQ_INIT(&ledger->settled);
    ledger->sweep = must(evtimer_new(daemon->base, on_sweep, ledger));
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    tdestroy(ledger->by_id, free);
    event_free(ledger->sweep);
    free(ledger);
}

struct ledger_entry *ledger_find(const struct ledger *ledger, const char *id)
{
    struct ledger_entry *const *found = tfind(id, &ledger->by_id, by_id);
    return found ? *found : NULL;
}

struct ledger_entry *ledger_reserve(struct ledger *ledger, const char *id, int64_t expires_at, struct error *error)
{
    if (ledger->count >= LEDGER_MAX_ENTRIES) {
        error_set(error, REASON_BUSY,
                  "the daemon remembers %d unexpired requests, its most; try again shortly, and sign shorter lifetimes",
                  LEDGER_MAX_ENTRIES);
        return NULL;
    }
    struct ledger_entry *entry = must(calloc(1, sizeof *entry));
    memcpy(entry->id, id, sizeof entry->id - 1);
    entry->expires_at = expires_at;
    entry->keep_until_us = monotonic_us() + (uint64_t)MAX(expires_at - time(NULL), 0) * 1000000;
    must(tsearch(entry, &ledger->by_id, by_id));
    ledger->count++;
    return entry;
}

void ledger_keep_until(const struct ledger *ledger, struct ledger_entry *entry, uint64_t until_us)
{
    const struct settings *settings = &ledger->daemon->config->settings;
    uint64_t latest_us = monotonic_us() + ((uint64_t)settings->max_lifetime_s + settings->max_skew_s) * 1000000;

    entry->keep_until_us = MAX(entry->keep_until_us, MIN(until_us, latest_us));
}

void ledger_forget(struct ledger *ledger, struct ledger_entry *entry)
{
    tdelete(entry, &ledger->by_id, by_id);
    ledger->count--;
    free(entry);
}

void ledger_settle(struct ledger *ledger, struct ledger_entry *entry)
{
    if (TAILQ_EMPTY(&ledger->settled))
        timer_start(ledger->sweep, SWEEP_MS);
    TAILQ_INSERT_TAIL(&ledger->settled, entry, link);
}
