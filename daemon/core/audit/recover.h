/* Finding the log's end at start-up. Only a torn last line is ever removed; other damage is named and left. */
#pragma once

#include "daemon/core/audit/chain.h"

/* What start-up made of the log. */
struct recovery {
    struct seal seal;
    struct audit_place tail; /* where the records after the seal begin */
    uint64_t unsealed;       /* whole records after the seal, which nothing vouches for */
    uint64_t torn_bytes;     /* of a last line that was dropped */
    bool damaged;
    struct error damage; /* the first thing that was wrong */
};

/* Sets `end`, `last` and `last_place`. Unless the log is damaged, it reads only from the seal onwards. */
void chain_recover(struct chain *chain, const char *seal_path, struct recovery *out);
