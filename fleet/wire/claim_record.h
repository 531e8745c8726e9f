/* A claim as it is stored in JetStream, and JetStream's answers about one. */
#pragma once

#include "fleet/wire/message.h"
#include "proto/json/json.h"
#include "proto/wire/digest.h"

#define CLAIM_VERSION 1
#define JETSTREAM_ANSWER_MAX_BYTES (64 * KIB)

/* JetStream's `err_code`. */
enum {
    JETSTREAM_NO_MESSAGE = 10037,
    JETSTREAM_NOT_FOR_ACCOUNT = 10039,
    JETSTREAM_NO_STREAM = 10059,
    JETSTREAM_WRONG_SEQUENCE = 10071,
    JETSTREAM_NOT_CLUSTERED = 10074,
    JETSTREAM_NOT_ENABLED = 10076,
};

struct claim_record {
    uint64_t revision; /* 0 if the id has never been claimed */
    bool is_held;
    char host[SHA256_HEX_BYTES]; /* empty if the record cannot be read, which frees nothing */
    int64_t token;               /* tells one attempt of a host from another */
};

struct json_object *claim_record_write(const char *host, int64_t token);

/* Returns 0 and the answer, which the caller owns; or JetStream's code for the error; or -1. */
int jetstream_read(struct text text, struct json_object **out, struct error *error);

/* The answer to a read. */
int claim_record_read(struct text text, struct claim_record *out, struct error *error);
/* The answer to a write. Returns 1 and the new revision, 0 if another write came first, or -1. */
int claim_ack_read(struct text text, uint64_t *revision, struct error *error);
