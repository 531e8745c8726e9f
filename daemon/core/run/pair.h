/* Two runs that start together or not at all. */
#pragma once

#include "daemon/core/run/runs.h"

struct pair {
    struct run *runs[2]; /* NULL once that one is gone */
    char ids[2][RUN_ID_BYTES];
    unsigned checked;
    const struct run *recorded; /* the one that went on record first */
    bool has_failed;
    struct error error;
    struct event *refusal;
};

static inline struct run *pair_other(const struct run *run)
{
    return run->pair->runs[run->pair->runs[0] == run];
}

/* Whether two requests, each admitted by itself, may be joined. */
int pair_check(const struct run *first, const struct run *second, struct error *error);
/* The second must then be queued before the first, which starts both. */
void pair_join(struct run *first, struct run *second);

/* One more sandbox has been checked. Returns whether both have. */
bool pair_note_checked(struct pair *pair);
/* For the one that was checked last. Both go on record, and the other is released. */
int pair_may_release(struct run *run, struct error *error);
/* One has been refused. The other is too, from the loop, since whoever goes through a list of runs may hold it. */
void pair_fail(struct pair *pair, const struct error *error);
void pair_into_result(const struct run *run, struct json_object *result);
void pair_leave(struct run *run);
