/* Lines of /proc/PID/mountinfo. */
#pragma once

#include "proto/base/util.h"

#include <sys/types.h>

struct mount_line {
    uint32_t id, parent;
    dev_t device;
    bool propagates; /* shared, or a slave */
    const char *root, *target, *options, *type, *super_options;
};

/* Parses the line at *text in place and moves *text to the next. */
int mountinfo_next(char **text, struct mount_line *line);

/* Whether `word` is an item of a list that commas, spaces or line ends divide. */
bool list_has(const char *list, const char *word);
