/* Patterns of paths, matched one name at a time. "**" stands for any number of folders. */
#pragma once

#include "proto/scope/scope.h"

#define GLOB_MAX_PARTS 63

/* Bit N: the path so far has matched the first N parts. */
typedef uint64_t positions;

struct glob {
    char text[TASK_PATTERN_BYTES];
    const char *parts[GLOB_MAX_PARTS];
    unsigned count;
    int flags; /* for fnmatch */
};

/* Returns the positions at the top. A pattern with too many parts has none, and so matches nothing. */
positions glob_start(struct glob *glob, const char *text, int flags);
/* A folder that has matched takes all beneath it. */
positions glob_advance(const struct glob *glob, positions now, const char *name);

static inline bool glob_has_matched(const struct glob *glob, positions now)
{
    return now >> glob->count & 1;
}
