/* Finds what is valid in a hand-written request, but seldom what its author meant. */
#pragma once

#include "proto/json/json.h"

enum slip { SLIP_STDIN, SLIP_FILE, SLIP_DURATION, SLIP_COUNT };

/* Which kinds have been found: each is reported once, however many requests repeat it. */
struct slips {
    bool found[SLIP_COUNT];
};

/* Whether `request` has a slip of a new kind, which `warning` then describes. Call it until it is false. */
bool slips_next(struct slips *slips, struct json_object *request, struct error *warning);
