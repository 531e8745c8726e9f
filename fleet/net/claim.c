#include "fleet/net/claim.h"

#include <inttypes.h>
#include <stdio.h>

#define TAKE_PATIENCE_MS 4000
#define ASK_TIMEOUT_MS 900
#define PAUSE_MS 100
#define QUICK_TRIES 2

static void read_record(struct claim *claim, bus_answered *answered)
{
    char subject[SUBJECT_BYTES], body[SUBJECT_BYTES];

    (void)snprintf(subject, sizeof subject, "$JS.API.STREAM.MSG.GET.KV_" BUCKET_PREFIX "%s", bus_fleet(claim->bus));
    (void)snprintf(body, sizeof body, "{\"last_by_subj\":\"$KV." BUCKET_PREFIX "%s.%s\"}", bus_fleet(claim->bus),
                   claim->id);
    claim->request = bus_ask(claim->bus, subject, NULL, text_of(body), ASK_TIMEOUT_MS, answered, claim);
}

/*
 * Clustered servers of NATS 2.9 can accept two writes that expect the same revision. The message id makes the second
 * one a duplicate.
 */
static void write_record(struct claim *claim, bool held, bus_answered *answered)
{
    auto_json struct json_object *record = claim_record_write(claim->host, claim->token);
    char subject[SUBJECT_BYTES], revision[24], message_id[RUN_ID_BYTES + sizeof revision];
    const char *headers[] = { "Nats-Expected-Last-Subject-Sequence", revision, "Nats-Msg-Id", message_id,
                              held ? NULL : "KV-Operation",          "DEL",    NULL };

    (void)snprintf(subject, sizeof subject, "$KV." BUCKET_PREFIX "%s.%s", bus_fleet(claim->bus), claim->id);
    (void)snprintf(revision, sizeof revision, "%" PRIu64, claim->record.revision);
    (void)snprintf(message_id, sizeof message_id, "%s.%s", claim->id, revision);
    claim->request = bus_ask(claim->bus, subject, headers, text_of(held ? json_text(record, NULL) : ""), ASK_TIMEOUT_MS,
                             answered, claim);
}

static bool was_answered(struct claim *claim, const struct text *answer)
{
    claim->request = NULL;
    if (!answer || answer->size == 0)
        error_invalid(&claim->error, "JetStream does not answer for the bucket " BUCKET_PREFIX "%s",
                      bus_fleet(claim->bus));
    return answer && answer->size > 0;
}

static bool was_written(struct claim *claim, const struct text *answer)
{
    return was_answered(claim, answer) && claim_ack_read(*answer, &claim->record.revision, &claim->error) > 0;
}

static bool was_read(struct claim *claim, const struct text *answer)
{
    return was_answered(claim, answer) && claim_record_read(*answer, &claim->record, &claim->error) == 0;
}

static bus_answered on_take_read;

static void on_paused(EVENT_ARGUMENTS(claim))
{
    read_record(claim, on_take_read);
}

/* A write with no answer may have been stored, so each new try begins by reading. */
static void try_again(struct claim *claim)
{
    if (monotonic_us() > claim->deadline_us) {
        claim->done(claim->context, CLAIM_FAILED);
        return;
    }
    claim->pause = claim->pause ?: must(evtimer_new(bus_base(claim->bus), on_paused, claim));
    timer_start(claim->pause, ++claim->tries > QUICK_TRIES ? PAUSE_MS : 0);
}

static void on_take_written(void *context, const struct text *answer)
{
    struct claim *claim = context;

    if (was_written(claim, answer))
        claim->done(claim->context, CLAIM_OURS);
    else
        try_again(claim);
}

static void on_take_read(void *context, const struct text *answer)
{
    struct claim *claim = context;
    const struct claim_record *record = &claim->record;

    if (!was_read(claim, answer)) {
        try_again(claim);
    } else if (record->is_held && strcmp(record->host, claim->host) != 0) {
        claim->done(claim->context, CLAIM_HELD);
    } else if (record->is_held && record->token == claim->token) {
        claim->done(claim->context, CLAIM_OURS);
    } else {
        /* Even a claim of this host's is written again, so that the call that made it can no longer free it. */
        claim->is_inherited = record->is_held;
        write_record(claim, true, on_take_written);
    }
}

void claim_take(struct claim *claim)
{
    claim->token = (int64_t)random_name();
    claim->deadline_us = monotonic_us() + TAKE_PATIENCE_MS * US_A_MS;
    error_invalid(&claim->error, "other writes kept coming first");
    write_record(claim, true, on_take_written);
}

static void on_looked(void *context, const struct text *answer)
{
    struct claim *claim = context;

    if (was_read(claim, answer))
        claim->done(claim->context, claim->record.is_held ? CLAIM_HELD : CLAIM_FREE);
    else
        claim->done(claim->context, CLAIM_FAILED);
}

void claim_look(struct claim *claim)
{
    read_record(claim, on_looked);
}

static void on_freed(void *context, const struct text *answer)
{
    struct claim *claim = context;

    claim->done(claim->context, was_written(claim, answer) ? CLAIM_FREE : CLAIM_FAILED);
}

/* An older revision would do no harm, but the answer to a renewal must not come in place of ours. */
void claim_free(struct claim *claim)
{
    bus_cancel(claim->request);
    write_record(claim, false, on_freed);
}

static void on_renewed(void *claim, const struct text *answer)
{
    was_written(claim, answer);
}

/* Another call for the id may have written it since. */
static void on_renew_read(void *context, const struct text *answer)
{
    struct claim *claim = context;
    uint64_t revision = claim->record.revision;

    if (!was_read(claim, answer) || (claim->record.is_held && strcmp(claim->record.host, claim->host) != 0))
        claim->record.revision = revision;
    else
        write_record(claim, true, on_renewed);
}

void claim_renew(struct claim *claim)
{
    claim->is_inherited = true; /* we may now take over such a call's revision, and so lose the right to free it */
    if (!claim->request)
        read_record(claim, on_renew_read);
}

void claim_clear(struct claim *claim)
{
    bus_cancel(claim->request);
    claim->request = NULL;
    event_drop(&claim->pause);
}
