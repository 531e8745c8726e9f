/* One line of the audit log. Its first and last fields have a fixed form, so the chain is checked without a parser. */
#pragma once

#include "proto/json/json.h"
#include "proto/wire/keys.h"

#define AUDIT_VERSION 1
#define AUDIT_RECORD_MAX_BYTES (4 * MIB) /* the largest receipt fits */
#define AUDIT_FRAME_MAX_BYTES 256        /* what a line adds to its fields */
#define AUDIT_NO_HASH "0000000000000000000000000000000000000000000000000000000000000000"

/* A record, as far as the next one needs to know it. Before the first comes { 0, AUDIT_NO_HASH }. */
struct audit_link {
    uint64_t seq;
    char hash[SHA256_HEX_BYTES];
};

/* The line that follows `previous`. `fields` is the text of a JSON object that is not empty. The caller frees it. */
struct bytes audit_record_frame(const struct audit_link *previous, const char *type, const char *fields, size_t size,
                                struct audit_link *own);

/* Checks a line, given without its newline, against its own hash, and says which record it claims to follow. */
int audit_record_check(const struct bytes *line, struct audit_link *previous, struct audit_link *own,
                       struct error *error);

static inline bool audit_link_equal(const struct audit_link *left, const struct audit_link *right)
{
    return left->seq == right->seq && strcmp(left->hash, right->hash) == 0;
}
