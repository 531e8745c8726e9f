/* Takes secrets out of what a server sends, and puts back what the sandbox sent in their place. */
#pragma once

#include "proxy/swap/binding.h"

#define ECHO_SLICE_BYTES (128 * KIB)
#define ECHO_MAX_NEEDLES (SCOPE_MAX_SECRETS * 2 * 4 + 4)

enum pace {
    PACE_GOING,
    PACE_PAUSED, /* the server has been silent for a moment */
    PACE_ENDED,
};

/* It starts as zeros. */
struct echo {
    size_t count, longest;
    struct needle {
        struct bytes text, replacement;
    } needles[ECHO_MAX_NEEDLES];
    struct bytes held;
};

/* Each value, and its base64 at each of the three alignments. */
void echo_add_values(struct echo *echo, const struct bindings *bindings);
/* Returns false if there are too many. */
bool echo_add(struct echo *echo, struct span text, struct span replacement);
void echo_clear(struct echo *echo);

/* What may go on now, of what was held and of up to ECHO_SLICE_BYTES more. It lasts until the next call. */
struct span echo_filter(struct echo *echo, struct span more, enum pace pace);
/* The same for bytes that are whole by themselves. What is held stays so. */
struct span echo_filter_whole(const struct echo *echo, struct span text);
