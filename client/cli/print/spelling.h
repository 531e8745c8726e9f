/* Amounts as people read them: "2.5s", "256M". The flags take the same spellings. */
#pragma once

#include "proto/scope/limit.h"

struct spelling {
    char text[32];
};

/* Returned by value, so that spell(...).text can be an argument of printf. */
struct spelling spell(enum limit_unit unit, uint64_t amount);
