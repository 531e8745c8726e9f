#include "launcher/supervisor/files/at_limit.h"

#include "launcher/supervisor/files/walk.h"

#include <fcntl.h>
#include <signal.h>

#define SEARCH_MAX_ENTRIES 2000

struct search {
    uint64_t limit, found;
    time_t since;
};

static bool visit(struct walk *walk, UNUSED int folder, UNUSED const char *name, const struct stat *entry)
{
    struct search *search = walk->context;
    search->found +=
        S_ISREG(entry->st_mode) && (uint64_t)entry->st_size == search->limit && entry->st_mtime >= search->since;
    return true;
}

uint64_t files_count_at_limit(const struct sandbox *sandbox, const struct verdict *verdict)
{
    static const char *const writable[] = { WORK_DIR, SCRATCH_DIRS };
    const uint64_t *limits = sandbox->limits.of;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    struct search search = { limits[LIMIT_FILE_BYTES], 0, now.tv_sec - (time_t)(verdict->wall_us / 1000000) - 2 };
    bool signaled = verdict->outcome == OUTCOME_SIGNALED && verdict->code == SIGXFSZ;

    /* Written pages count as memory, so a run that stayed small cannot have written that much and needs no walk. */
    if (sandbox->plan.cgroup.version != 0 &&
        verdict->memory_peak_bytes < MIN(search.limit, limits[LIMIT_MEMORY_BYTES] / 2))
        return signaled;
    for (size_t i = 0; i < COUNT(writable); i++) {
        struct walk walk = { .visit = visit, .context = &search, .entries_left = SEARCH_MAX_ENTRIES };
        walk_folder(&walk, AT_FDCWD, writable[i]);
    }
    return MAX(search.found, signaled);
}
