/* The limits of a run, in one table. */
#pragma once

#include "proto/base/util.h"

enum limit {
    LIMIT_WALL_MS,
    LIMIT_CPU_MS,
    LIMIT_MEMORY_BYTES,
    LIMIT_PROCESSES,
    LIMIT_OUTPUT_BYTES,
    LIMIT_COLLECT_BYTES,
    LIMIT_COLLECT_FILES,
    LIMIT_FILE_BYTES,
    LIMIT_SCRATCH_BYTES,
    LIMIT_OPEN_FILES,
    LIMIT_STACK_BYTES,
    LIMIT_ADDRESS_SPACE_BYTES,
    LIMIT_STDERR_BYTES,
    LIMIT_COUNT
};

#define LIMIT_NONE UINT64_MAX            /* no limit; only for those whose default it is */
#define LIMIT_UNSET (UINT64_MAX - 1)     /* not named in a request or grant */
#define RESULT_DATA_MAX_BYTES (20 * MIB) /* collected files and unstreamed output: what fits in one message */
#define PAIR_DATA_MAX_BYTES (9 * MIB)    /* the same for each of a pair, whose results share a message */
#define COLLECT_MAX_FILES 10000

enum limit_unit { UNIT_COUNT, UNIT_MS, UNIT_BYTES };

struct limit_spec {
    const char *name;
    enum limit_unit unit;
    uint64_t min, max;       /* what any request or grant may say */
    uint64_t usual, ceiling; /* the default, and the default ceiling; LIMIT_UNSET where a rule gives them */
};

struct limits {
    uint64_t of[LIMIT_COUNT];
};

extern const struct limit_spec limit_specs[LIMIT_COUNT];

bool limits_are_valid(const struct limits *limits);

/* Whether a session has it for all of its commands together. */
static inline bool limit_is_shared(enum limit limit)
{
    return limit == LIMIT_MEMORY_BYTES || limit == LIMIT_PROCESSES || limit == LIMIT_SCRATCH_BYTES;
}
