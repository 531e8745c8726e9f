/* Flags in tables, from which parsing, --help and "did you mean" all follow. */
#pragma once

#include "client/cli/flags/command.h"
#include "proto/base/error.h"

struct flag {
    const char *name;        /* with its dashes; NULL ends a table */
    const char *placeholder; /* NULL if it takes no value */
    const char *help;
    int (*set)(void *target, const struct flag *flag, const char *value, struct error *error);
    size_t slot; /* for `set`: an offset in the target, or an index */
};

struct flag_group {
    const struct flag *flags; /* NULL ends a list */
    void *target;
};

/* Setters for a `const char *` and a `bool` at offset `slot`. */
int flag_set_text(void *target, const struct flag *flag, const char *value, struct error *error);
int flag_set_true(void *target, const struct flag *flag, const char *value, struct error *error);

/*
 * Applies the flags that follow argv[0], moves the operands to the front of argv and counts them. Exits after --help or
 * a mistake. Call it once: getopt_long keeps its place.
 */
int arguments_parse(const struct command *command, const struct flag_group *groups, int argc, char **argv);

_Noreturn PRINTF_LIKE(2) void usage_error(const struct command *command, const char *format, ...);
