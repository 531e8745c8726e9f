/* Durations and sizes. The arithmetic is on integers, so "0.1s" is exactly 100 ms. */
#include "proto/base/text.h"

#include <ctype.h>

#define BILLION 1000000000ULL
#define AMOUNT_MAX ((billionths)INT64_MAX * BILLION)

__extension__ typedef unsigned __int128 billionths;

struct unit {
    uint64_t factor;
    const char *names[7];
};

static const struct unit time_units[] = {
    { 1, { "ms", "msec", "millisecond", "milliseconds" } },
    { 1000, { "s", "sec", "secs", "second", "seconds" } },
    { 60000, { "m", "min", "mins", "minute", "minutes" } },
    { 3600000, { "h", "hr", "hrs", "hour", "hours" } },
    { 86400000, { "d", "day", "days" } },
    { 0 },
};

static const struct unit size_units[] = {
    { 1, { "b", "byte", "bytes" } },
    { KIB, { "k", "kb", "ki", "kib" } },
    { MIB, { "m", "mb", "mi", "mib" } },
    { GIB, { "g", "gb", "gi", "gib" } },
    { 1024 * GIB, { "t", "tb", "ti", "tib" } },
    { 0 },
};

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* A number too large to use comes out just above AMOUNT_MAX. */
static bool take_number(const char **text, billionths *out)
{
    const char *at = *text;
    billionths amount = 0;

    if (!isdigit((uint8_t)at[at[0] == '.']))
        return false;
    for (; isdigit((uint8_t)*at); at++)
        amount = MIN(amount * 10 + (billionths)(*at - '0') * BILLION, AMOUNT_MAX + 1);
    if (*at == '.') {
        at++;
        for (uint64_t weight = BILLION / 10; isdigit((uint8_t)*at); at++, weight /= 10)
            amount += (billionths)(*at - '0') * weight;
    }
    *text = skip_blanks(at);
    *out = amount;
    return true;
}

/* The unit's factor, or 0 if there is no such unit. */
static uint64_t take_unit(const char **text, const struct unit *units)
{
    const char *word = *text;
    size_t length = 0;

    while (isalpha((uint8_t)word[length]))
        length++;
    *text = skip_blanks(word + length);
    for (; units->factor; units++)
        for (const char *const *name = units->names; *name; name++)
            if (strlen(*name) == length && strncasecmp(*name, word, length) == 0)
                return units->factor;
    return 0;
}

/* Adds one number with its unit to *total. Without a unit it counts `bare_factor`, unless that is 0. */
static bool take_amount(const char **text, const struct unit *units, uint64_t bare_factor, billionths *total)
{
    billionths amount;

    if (!take_number(text, &amount))
        return false;
    uint64_t factor = **text ? take_unit(text, units) : bare_factor;
    if (factor == 0)
        return false;
    *total += amount > AMOUNT_MAX / factor ? AMOUNT_MAX + 1 : amount * factor;
    return true;
}

int duration_parse(const char *text, uint64_t bare_unit_ms, uint64_t *ms, struct error *error)
{
    const char *at = skip_blanks(text);
    billionths total = 0;
    bool valid = take_amount(&at, time_units, bare_unit_ms, &total);

    while (valid && *at && total <= AMOUNT_MAX) /* as in "1m30s" */
        valid = take_amount(&at, time_units, 0, &total);
    if (!valid)
        return error_invalid(error, "\"%.80s\" is not a duration; write one such as 500ms, 2s, 1.5m or 1h", text);
    if (total > AMOUNT_MAX)
        return error_invalid(error, "the duration \"%.80s\" is too large", text);
    *ms = (uint64_t)((total + BILLION - 1) / BILLION);
    return 0;
}

int size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    const char *at = skip_blanks(text);
    billionths total = 0;

    if (!take_amount(&at, size_units, 1, &total) || *at)
        return error_invalid(error, "\"%.80s\" is not a size; write one such as 4096, 64K, 256M or 1GiB", text);
    if (total > AMOUNT_MAX)
        return error_invalid(error, "the size \"%.80s\" is too large", text);
    *bytes = (uint64_t)(total / BILLION);
    return 0;
}
