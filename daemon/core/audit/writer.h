/* Appends records in their order, and keeps those that are owed while the disk is full. */
#pragma once

#include "daemon/core/audit/chain.h"
#include "daemon/core/replay/spent.h"

struct writer {
    struct chain chain;
    struct spent spent;
    struct replay_cache *replay_cache;
    bool failing;

    /* Records that could not be written when they were due. Nothing else is written before them. */
    struct json_object *owed_damage, *owed_start;
    TAILQ_HEAD(, replay_entry) owed_ends;
};

/* Each returns -1 with errno. */
int writer_catch_up(struct writer *writer);
int writer_append(struct writer *writer, const char *type, struct json_object *fields);

/* Logs the beginning and the end of a spell of failures, and returns `status`. */
int writer_observe(struct writer *writer, int status);

/* The log's last record is the one that ends this entry's run. */
void writer_settle(struct writer *writer, struct replay_entry *entry);
