/* A session's receipts, put in order and checked as a chain. */
#pragma once

#include "client/cli/evidence/trusted.h"

/* It starts as zeros. Only what is shown is kept of each receipt. */
struct history {
    struct json_object *steps, *problems;
};

/* `origin` says where the receipt came from, for messages. */
void history_add(struct history *history, struct json_object *receipt, struct trusted *keys, const char *origin);

/* Prints the history, or what is wrong with it, and returns the exit status. */
int history_report(struct history *history, const struct public_key *key, bool json);
void history_clear(struct history *history);
