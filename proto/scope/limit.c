#include "proto/scope/limit.h"

#define WEEK_MS (7ULL * 24 * 3600 * 1000)
#define TIB (1024 * GIB)

/* The minimums are what a sandbox needs to measure itself and reach exec. */
const struct limit_spec limit_specs[LIMIT_COUNT] = {
    [LIMIT_WALL_MS] = { "wall_ms", UNIT_MS, 1, WEEK_MS, 30000, 600000 },
    [LIMIT_CPU_MS] = { "cpu_ms", UNIT_MS, 1, WEEK_MS * 4096, LIMIT_UNSET, LIMIT_UNSET },
    [LIMIT_MEMORY_BYTES] = { "memory_bytes", UNIT_BYTES, 4 * MIB, 64 * TIB, 512 * MIB, 4 * GIB },
    [LIMIT_PROCESSES] = { "processes", UNIT_COUNT, 1, 1000000, 256, 1024 },
    [LIMIT_OUTPUT_BYTES] = { "output_bytes", UNIT_BYTES, 0, 64 * TIB, 8 * MIB, GIB },
    [LIMIT_COLLECT_BYTES] = { "collect_bytes", UNIT_BYTES, 0, 64 * TIB, 12 * MIB, RESULT_DATA_MAX_BYTES },
    [LIMIT_COLLECT_FILES] = { "collect_files", UNIT_COUNT, 0, 1000000, 1000, COLLECT_MAX_FILES },
    [LIMIT_FILE_BYTES] = { "file_bytes", UNIT_BYTES, 0, 64 * TIB, 256 * MIB, 4 * GIB },
    [LIMIT_SCRATCH_BYTES] = { "scratch_bytes", UNIT_BYTES, 4 * KIB, 64 * TIB, 256 * MIB, 4 * GIB },
    [LIMIT_OPEN_FILES] = { "open_files", UNIT_COUNT, 8, 1048576, 1024, 16384 },
    [LIMIT_STACK_BYTES] = { "stack_bytes", UNIT_BYTES, 64 * KIB, 64 * TIB, 8 * MIB, GIB },
    [LIMIT_ADDRESS_SPACE_BYTES] = { "address_space_bytes", UNIT_BYTES, 4 * MIB, 128 * TIB, LIMIT_NONE, LIMIT_NONE },
    [LIMIT_STDERR_BYTES] = { "stderr_bytes", UNIT_BYTES, 0, 64 * TIB, LIMIT_NONE, LIMIT_NONE },
};

bool limits_are_valid(const struct limits *limits)
{
    for (int i = 0; i < LIMIT_COUNT; i++) {
        uint64_t value = limits->of[i];
        bool unlimited = value == LIMIT_NONE && limit_specs[i].usual == LIMIT_NONE;
        if (!unlimited && (value < limit_specs[i].min || value > limit_specs[i].max))
            return false;
    }
    return true;
}
