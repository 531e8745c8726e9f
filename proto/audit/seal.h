/* The signed note of where the audit log begins and ends. A chain alone could be cut short, or made anew. */
#pragma once

#include "proto/audit/record.h"
#include "proto/audit/segment.h"

#define SEAL_NAME "seal"
#define PAYLOAD_TYPE_SEAL "application/vnd.sallyport.audit-seal+json"

struct seal {
    uint64_t first_seq;       /* the oldest record that is kept */
    struct audit_link last;   /* the newest that is on the disk */
    struct audit_place place; /* of the newest */
};

#define SEAL_OF_EMPTY_LOG ((struct seal){ .first_seq = 1, .last = { 0, AUDIT_NO_HASH } })

struct json_object *seal_sign(const struct seal *seal, const struct private_key *key);

/* Reads and verifies the seal in the log's folder. */
int seal_load(const char *folder, const struct public_key *key, struct seal *out, struct error *error);
int seal_load_file(const char *path, const struct public_key *key, struct seal *out, struct error *error);
