/* A batch's counts, shown on stderr as a bar while it runs and as a summary at its end. */
#pragma once

#include "proto/json/json.h"

#define BAR_INTERVAL_MS 100

struct progress {
    bool has_bar, bar_is_shown;
    uint64_t total; /* 0 if it is not known */
    uint64_t answered, failed, errors, skipped, skipped_errors;
    struct json_object *kinds; /* outcome or reason -> count */
    uint64_t began_us, drawn_us;
};

struct progress progress_new(void);
void progress_clear(struct progress *progress);

/* Takes one of `result` and `refusal`. */
void progress_add(struct progress *progress, struct json_object *result, struct json_object *refusal);

/* Draws at most once an interval, and only on a terminal. */
void progress_draw(struct progress *progress);
void progress_erase(struct progress *progress);
void progress_summarize(struct progress *progress);
