#include "client/cli/print/spelling.h"

#include <stdio.h>

struct scale {
    uint64_t size;
    const char *suffix;
};

/* Largest first; each ends with a size of 1. */
static const struct scale scales[][5] = {
    [UNIT_COUNT] = { { 1, "" } },
    [UNIT_MS] = { { 3600000, "h" }, { 60000, "m" }, { 1000, "s" }, { 1, "ms" } },
    [UNIT_BYTES] = { { 1024 * GIB, "T" }, { GIB, "G" }, { MIB, "M" }, { KIB, "K" }, { 1, "B" } },
};

struct spelling spell(enum limit_unit unit, uint64_t amount)
{
    const struct scale *scale = scales[unit];
    struct spelling spelling;

    while (scale->size > 1 && amount < scale->size)
        scale++;
    snprintf(spelling.text, sizeof spelling.text, "%.*f%s", amount % scale->size ? 1 : 0,
             (double)amount / (double)scale->size, scale->suffix);
    return spelling;
}
