/*
 * A claim says which host may run an id. Every change to one names the revision that it replaces, so of two that
 * race, one fails. That host's own replay cache does the rest.
 */
#pragma once

#include "fleet/net/bucket.h"
#include "fleet/wire/claim_record.h"
#include "proto/wire/envelope.h"

/* A claim must outlast its envelope, on hosts whose clocks differ too. */
#define CLAIM_MAX_AHEAD_S 600
#define CLAIM_RENEW_S 240

enum claim_outcome {
    CLAIM_OURS,
    CLAIM_HELD, /* by record.host */
    CLAIM_FREE,
    CLAIM_FAILED, /* as `error` says */
};

typedef void claim_done(void *context, enum claim_outcome outcome);

/* The caller fills in the first five fields, and may start one operation at a time. */
struct claim {
    struct bus *bus;
    char id[RUN_ID_BYTES];
    const char *host; /* our key's id; NULL if we only look */
    claim_done *done;
    void *context;

    bool is_inherited; /* this host had it before, so it may have run here and must not be freed */
    struct claim_record record;
    struct error error;

    int64_t token;
    unsigned tries;
    uint64_t deadline_us;
    struct bus_request *request;
    struct event *pause;
};

/* Ends as CLAIM_OURS, CLAIM_HELD or CLAIM_FAILED. */
void claim_take(struct claim *claim);
/* Ends as CLAIM_HELD, CLAIM_FREE or CLAIM_FAILED, within a second. */
void claim_look(struct claim *claim);
/* For an id that the daemon did not start. Ends as CLAIM_FREE, or as CLAIM_FAILED, and the id then stays here. */
void claim_free(struct claim *claim);
/* Writes it again so that it outlasts a long run. Nothing is called back. */
void claim_renew(struct claim *claim);

/* Abandons any operation. Also for a zeroed one. */
void claim_clear(struct claim *claim);
