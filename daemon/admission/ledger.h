/* The ids of requests that are reserved or spent, for as long as they could be sent again. */
#pragma once

#include "daemon/daemon.h"
#include "proto/audit/segment.h"
#include "proto/wire/envelope.h"

enum ledger_state { LEDGER_QUEUED, LEDGER_RUNNING, LEDGER_FINISHED, LEDGER_LOST };

struct ledger_entry {
    char id[RUN_ID_BYTES];
    uint8_t state, outcome;
    bool owed;                /* the run has ended, but the log had no room to say so */
    uint32_t slot;            /* in the file of spent ids; 0 before release */
    struct audit_place place; /* of the run's latest record */
    int64_t expires_at;
    uint64_t keep_until_us; /* by the monotonic clock too, so that a step forward and back frees nothing early */
    struct run *run;        /* while it is queued or running */
    TAILQ_ENTRY(ledger_entry) link;
};

extern const char *const ledger_state_names[];

struct ledger *ledger_new(struct daemon *daemon);
void ledger_free(struct ledger *ledger);

struct ledger_entry *ledger_find(const struct ledger *ledger, const char *id);

/* NULL, with BUSY, when it is full. */
struct ledger_entry *ledger_reserve(struct ledger *ledger, const char *id, int64_t expires_at, struct error *error);

/* For an id from an earlier start, whose monotonic clock may have been another boot's. */
void ledger_keep_until(const struct ledger *ledger, struct ledger_entry *entry, uint64_t until_us);

/* For a request that was refused before release: it may be sent again. */
void ledger_forget(struct ledger *ledger, struct ledger_entry *entry);

/* For a released run that has ended, and whose end is on record: its id may now expire. */
void ledger_settle(struct ledger *ledger, struct ledger_entry *entry);
