/* What an earlier output says about each line of the input, in four bytes a line. */
#pragma once

#include "proto/json/json.h"

enum answer { ANSWER_NONE, ANSWER_TRY_AGAIN, ANSWER_ERROR, ANSWER_RESULT };

struct earlier {
    const char *path;
    uint32_t *marks; /* by line number: an enum answer, beneath a hash of the id */
    uint64_t capacity, last_line;
    int64_t torn_at;    /* where a half-written last line begins, or -1 */
    bool lacks_newline; /* the last line is whole but for that */
};

#define EARLIER_NONE ((struct earlier){ .torn_at = -1 })

int earlier_load(struct earlier *earlier, int fd, struct error *error);
void earlier_clear(struct earlier *earlier);

/*
 * The answer to input line `number`, which now has `id`; the lines since `previous` were blank. Returns -1 if the
 * earlier output was made from another input.
 */
int earlier_find(const struct earlier *earlier, uint64_t previous, uint64_t number, struct json_object *id,
                 struct error *error);

/* The same check, for an input whose last request is on line `previous`. */
int earlier_check_end(const struct earlier *earlier, uint64_t previous, struct error *error);
