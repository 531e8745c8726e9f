/* The keys that may have signed a receipt: one daemon's, or a folder with those of a fleet's hosts. */
#pragma once

#include "client/cli/evidence/statement.h"

struct trusted_key {
    struct public_key key;
    char name[256]; /* its file's, without ".pub" */
};

struct trusted {
    struct trusted_key *keys;
    size_t count;
    bool is_folder;
    const struct trusted_key *signer; /* of the first receipt. A session is on one host, so it holds for the rest */
};

/* Clear it also after an error. */
int trusted_load(const char *path, struct trusted *out, struct error *error);
void trusted_clear(struct trusted *trusted);

/* statement_open, with the key that the receipt names. */
int trusted_open(struct trusted *trusted, struct statement *out, struct json_object *receipt, struct error *error);
