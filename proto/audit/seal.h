/* The signed note of where the audit log begins and ends. A chain alone could be cut short, or made anew. */
#pragma once

#include "proto/audit/record.h"
#include "proto/audit/segment.h"

#define SEAL_NAME "seal"
#define PAYLOAD_TYPE_SEAL "application/vnd.sallyport.audit-seal+json"

/* Some requests, of which none was issued or expires later than this. */
struct request_span {
    int64_t issued_at, expires_at;
};

static inline void request_span_widen(struct request_span *span, int64_t issued_at, int64_t expires_at)
{
    *span = (struct request_span){ MAX(span->issued_at, issued_at), MAX(span->expires_at, expires_at) };
}

/*
 * What the file of spent ids held. A slot is only ever replaced by one with a higher serial, so whatever a crash leaves
 * of later writes, `used` and `sum` of these slots cannot fall while one of the ids is unexpired.
 */
struct spent_tally {
    uint64_t slots;  /* with the header; 0 in a seal that has no tally */
    uint64_t used;   /* how many of them have a serial */
    uint64_t sum;    /* of those serials */
    uint64_t serial; /* the highest ever given out */
    struct request_span held;
    struct request_span missing; /* whose ids an earlier start found to be gone */
};

struct seal {
    uint64_t first_seq;       /* the oldest record that is kept */
    struct audit_link last;   /* the newest that is on the disk */
    struct audit_place place; /* of the newest */
    struct spent_tally spent;
};

#define SEAL_OF_EMPTY_LOG ((struct seal){ .first_seq = 1, .last = { 0, AUDIT_NO_HASH } })

struct json_object *seal_sign(const struct seal *seal, const struct private_key *key);

/* Reads and verifies the seal in the log's folder. */
int seal_load(const char *folder, const struct public_key *key, struct seal *out, struct error *error);
int seal_load_file(const char *path, const struct public_key *key, struct seal *out, struct error *error);
