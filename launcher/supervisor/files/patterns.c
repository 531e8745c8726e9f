#include "launcher/supervisor/files/patterns.h"

#include "launcher/supervisor/files/walk.h"
#include "proto/scope/glob.h"

#include <fcntl.h>
#include <fnmatch.h>

struct pattern {
    struct glob glob;
    bool matched;
    positions before[TASK_MAX_DEPTH + 1]; /* by depth */
};

struct search {
    struct sender *sender;
    size_t count;
    struct pattern patterns[TASK_MAX_PATTERNS];
};

static bool visit(struct walk *walk, int folder, const char *name, const struct stat *entry)
{
    struct search *search = walk->context;
    bool wanted = false;
    bool leads_on = false;
    bool named = false;

    for (size_t i = 0; i < search->count; i++) {
        struct pattern *pattern = &search->patterns[i];
        positions now = glob_advance(&pattern->glob, pattern->before[walk->depth], name);
        pattern->before[walk->depth + 1] = now;
        leads_on |= now != 0;
        named |= (now & ~pattern->before[walk->depth]) != 0;
        if (glob_has_matched(&pattern->glob, now))
            wanted = pattern->matched = true;
    }
    /* A link that a pattern would have gone through is worth a word too. */
    if (wanted ? !S_ISDIR(entry->st_mode) : named && S_ISLNK(entry->st_mode))
        send_file(search->sender, folder, name, walk->path, entry);
    return leads_on;
}

static void miss(struct walk *walk, enum omission why)
{
    send_omission(((struct search *)walk->context)->sender, walk->path, why);
}

void collect_patterns(struct sender *sender, const struct release *release)
{
    static struct search search;
    struct walk walk = { .visit = visit, .miss = miss, .context = &search, .entries_left = WALK_MAX_ENTRIES };

    search.sender = sender;
    search.count = release->pattern_count;
    for (size_t i = 0; i < search.count; i++)
        search.patterns[i].before[0] = glob_start(&search.patterns[i].glob, release->patterns[i], FNM_PERIOD);
    walk_folder(&walk, AT_FDCWD, "."); /* the supervisor is in the workspace */
    for (size_t i = 0; i < search.count; i++)
        if (!search.patterns[i].matched)
            send_omission(sender, release->patterns[i], OMIT_NO_MATCH);
}
