/* What the files of this folder share. */
#pragma once

#include "daemon/audit/audit.h"
#include "daemon/audit/chain.h"
#include "daemon/audit/spent.h"

struct audit {
    struct daemon *daemon;
    struct chain chain;
    struct spent spent;
    bool failing;

    /* Records that could not be written when they were due. Nothing else is written before them. */
    struct json_object *owed_damage, *owed_start;
    TAILQ_HEAD(, ledger_entry) owed_ends;

    uint64_t refusals_clear_us; /* when those recorded so far no longer count against the rate */
    uint64_t suppressed[REASON_COUNT];
    struct event *summary;
};

/* audit.c. Each returns -1 with errno. */
int audit_catch_up(struct audit *audit);
int audit_write(struct audit *audit, const char *type, struct json_object *fields);

/* Logs the beginning and the end of a spell of failures, and returns `status`. */
int audit_observe(struct audit *audit, int status);

/* runs.c */
void runs_restore(void *context, struct ledger_entry *entry);
int runs_catch_up(struct audit *audit);

/* refusals.c */
void refusals_summarize(struct audit *audit);
