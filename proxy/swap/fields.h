/* Puts secrets in place of their stand-ins, in the fields of a request's head. */
#pragma once

#include "proxy/swap/echo.h"

#define SWAPPED_HEAD_MAX_BYTES (128 * KIB)

struct swap {
    const struct bindings *bindings;
    struct echo *echo; /* learns each Basic field that is written anew. NULL if no value can be sent */
    secret_set sent, stray;
};

/* The head to send, until the next call. It has no `at` if it would be too large. */
struct span swap_fields(struct swap *swap, struct span head);
