/* SIGXFSZ goes to the writer, which may ignore it or be some other process's child; the file is what remains. */
#include "supervisor/files/files.h"
#include "supervisor/files/walk.h"

#include <fcntl.h>
#include <signal.h>

#define SEARCH_MAX_ENTRIES 2000

struct tally {
    uint64_t limit, found;
    time_t since;
};

static bool visit(struct walk *walk, UNUSED int folder, UNUSED const char *name, const struct stat *entry)
{
    struct tally *tally = walk->context;
    tally->found +=
        S_ISREG(entry->st_mode) && (uint64_t)entry->st_size == tally->limit && entry->st_mtime >= tally->since;
    return true;
}

uint64_t files_count_at_limit(const struct sandbox *sandbox, const struct verdict *verdict)
{
    static const char *const writable[] = { WORK_DIR, SCRATCH_DIRS };
    const uint64_t *limits = sandbox->limits.of;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    struct tally tally = { limits[LIMIT_FILE_BYTES], 0, now.tv_sec - (time_t)(verdict->wall_us / 1000000) - 2 };
    bool signaled = verdict->outcome == OUTCOME_SIGNALED && verdict->code == SIGXFSZ;

    /* Written pages count as memory, so a run that stayed small cannot have written that much, and is spared the walk.
     */
    if (sandbox->plan.cgroup.version != 0 &&
        verdict->memory_peak_bytes < MIN(tally.limit, limits[LIMIT_MEMORY_BYTES] / 2))
        return signaled;
    for (size_t i = 0; i < COUNT(writable); i++) {
        struct walk walk = { .visit = visit, .context = &tally, .entries_left = SEARCH_MAX_ENTRIES };
        walk_folder(&walk, AT_FDCWD, writable[i]);
    }
    return MAX(tally.found, signaled);
}
