/* What to hide or protect in a host folder. A list of rules is packed: for each a letter, its pattern and a NUL. */
#pragma once

#include "proto/base/util.h"

#define PATH_RULES_MAX_BYTES (8 * KIB) /* of a request's and its grant's together */
#define PATH_RULES_MAX_NAMED 48        /* by either; a result's JSON holds a bit for each */
#define PATH_RULES_MAX 128
#define PATH_RULE_LETTER 0x40

enum path_rule_flag {
    PATH_HIDE = 1,    /* otherwise it protects */
    PATH_IMPOSED = 2, /* by the grant, and so on every host folder */
    PATH_USUAL = 4,   /* one of `guard`, which need not match anything */
};

// NOLINTBEGIN(bugprone-macro-parentheses): `rule` is the name that it declares
#define FOR_EACH_PATH_RULE(rule, text, size)                                                                           \
    for (const char *rule = (const char *)(text); (size) > 0 && rule < (const char *)(text) + (size);                  \
         rule += strlen(rule) + 1)
// NOLINTEND(bugprone-macro-parentheses)

static inline unsigned path_rule_flags(const char *rule)
{
    return (unsigned char)*rule & ~(unsigned)PATH_RULE_LETTER;
}

static inline const char *path_rule_pattern(const char *rule)
{
    return rule + 1;
}

/* Whether the request named it itself. Those are numbered, in order, by the bits of the note `unmatched_bits`. */
static inline bool path_rule_is_named(const char *rule)
{
    return !(path_rule_flags(rule) & (PATH_IMPOSED | PATH_USUAL));
}
