/* The growing end of the audit log. */
#pragma once

#include "daemon/audit/sealer.h"
#include "daemon/daemon.h"

struct chain {
    const struct daemon *daemon;
    struct sealer *sealer;
    int folder;
    int fd;                 /* of end.segment, or -1 until it is next written */
    struct audit_place end; /* where the next record goes if it fits */
    bool torn;              /* part of a line lies beyond `end` */
    struct audit_link last;
    struct audit_place last_place;
};

/* What start-up made of the log. */
struct recovery {
    struct seal seal;
    uint64_t unsealed;   /* whole records after the seal, which nothing vouches for */
    uint64_t torn_bytes; /* of a last line that was dropped */
    bool damaged;
    struct error damage; /* the first thing that was wrong */
};

/* recover.c: sets `end`, `last` and `last_place`. Unless the log is damaged, it reads only from the seal onwards. */
void chain_recover(struct chain *chain, const char *folder, struct recovery *out);

/* The most that a record's fields may take. */
size_t chain_fields_max_bytes(const struct chain *chain);

/* Where the next record will begin, given the size of its fields. */
struct audit_place chain_next_place(const struct chain *chain, size_t size);

/* Writes the whole record or none of it. `fields` is the text of an object. Returns -1 with errno. */
int chain_append(struct chain *chain, const char *type, const char *fields, size_t size);

/* The record at that place if it is there, intact and about that run; otherwise NULL. */
struct json_object *chain_read(const struct chain *chain, struct audit_place place, const char *run);
