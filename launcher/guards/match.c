#include "launcher/guards/match.h"

#include "launcher/guards/trace.h"
#include "proto/scope/glob.h"

#include <stdio.h>

static struct matcher {
    struct glob glob;
    enum guard_kind kind;
    bool *matched;
} matchers[PATH_RULES_MAX];
static size_t matcher_count;

struct progress {
    positions of[PATH_RULES_MAX];
};

/* A link is followed where a pattern names it, but not by "**", so each one that is followed uses up a part. */
static positions without_spans(const struct glob *glob, positions now)
{
    for (unsigned i = 0; i < glob->count; i++)
        if (strcmp(glob->parts[i], "**") == 0)
            now &= ~(1ULL << i);
    return now;
}

// NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds it
static int visit(struct search *search, const char *path, UNUSED int folder, const char *name, unsigned type,
                 void *context)
{
    const struct progress *before = context;
    struct progress after;
    bool leads_on = false;

    for (size_t i = 0; i < matcher_count; i++) {
        const struct matcher *matcher = &matchers[i];
        after.of[i] = before->of[i] ? glob_advance(&matcher->glob, before->of[i], name) : 0;
        if (glob_has_matched(&matcher->glob, after.of[i])) {
            int found = trace(search, path, matcher->kind, NULL);
            if (found < 0)
                return -1;
            *matcher->matched |= found;
            after.of[i] = 0;
        } else if (type == DT_LNK && after.of[i]) {
            after.of[i] = glob_advance(&matcher->glob, without_spans(&matcher->glob, before->of[i]), name);
        }
        leads_on |= after.of[i] != 0;
    }
    if (!leads_on || (type != DT_DIR && type != DT_LNK))
        return 0;
    if (type == DT_DIR)
        return search_list(search, path, visit, &after);
    auto_free char *real = must(malloc(PATH_MAX));
    return trace(search, path, GUARD_ANCHOR, real) < 0 ? -1 : *real ? search_list(search, real, visit, &after) : 0;
}

/* The parts from `first` on as a path, unless one of them is a pattern. */
static bool spell_out(const struct glob *glob, unsigned first, char path[TASK_PATTERN_BYTES + 1])
{
    for (char *end = path; first < glob->count; first++)
        end = stpcpy(stpcpy(end, glob->parts[first]), "/");
    return !strpbrk(path, "*?[\\");
}

/* A grant's patterns start from the granted folder and from each below it, so that no choice of workspace avoids them.
 */
static positions pass_down(const struct glob *glob, positions start, const char *below)
{
    auto_free char *copy = must(strdup(below));
    char *rest = copy;
    positions now = start;

    for (const char *name; *below && (name = strsep(&rest, "/"));)
        now = glob_advance(glob, now, name) | start;
    return now;
}

static int refuse_imposed(struct search *search, const char *why)
{
    return refuse(search->sandbox, FAILURE_DENIED, 0, "name the folder that the grant does",
                  "%s %s, and the key's grant hides or protects paths in it", search->host_path, why);
}

static int start_rule(struct search *search, const struct pin *pin, const char *rule, struct matcher *matcher,
                      positions *now)
{
    const struct folder *folder = search->folder;
    bool is_imposed = path_rule_flags(rule) & PATH_IMPOSED;
    bool binds = matcher->kind == GUARD_HIDE || folder->use == FOLDER_WRITE || folder->use == FOLDER_OVERLAY;

    *now = glob_start(&matcher->glob, path_rule_pattern(rule), 0);
    if (is_imposed ? !binds : folder != spec_workspace(&search->sandbox->plan.spec))
        *now = 0;
    else if (is_imposed && (pin->symlinked || folder->use == FOLDER_IMAGE))
        return refuse_imposed(search, pin->symlinked ? "is reached through a symlink" : "would be the system");
    else if (is_imposed)
        *now = pass_down(&matcher->glob, *now, folder->below);
    if (is_imposed && glob_has_matched(&matcher->glob, *now))
        return refuse(search->sandbox, FAILURE_DENIED, 0, "name a folder above it", "the key's grant %s %s",
                      matcher->kind == GUARD_HIDE ? "hides" : "protects", search->host_path);
    *now &= S_ISDIR(pin->mode) ? ~(1ULL << matcher->glob.count) : 0;
    for (unsigned i = 0; i < matcher->glob.count; i++) {
        char path[TASK_PATTERN_BYTES + 1];
        if (!(*now >> i & 1) || !spell_out(&matcher->glob, i, path) ||
            (i > 0 && without_spans(&matcher->glob, 1ULL << (i - 1)) == 0))
            continue;
        int found = trace(search, path, matcher->kind, NULL);
        if (found < 0)
            return -1;
        *matcher->matched |= found;
        *now &= ~(1ULL << i);
    }
    return 0;
}

int guards_match(struct search *search, const struct pin *pin, bool matched[PATH_RULES_MAX])
{
    const struct sandbox_spec *spec = &search->sandbox->plan.spec;
    struct progress top;
    bool needs_listing = false;

    matcher_count = 0;
    FOR_EACH_PATH_RULE(rule, spec->path_rules, spec->path_rules_bytes) {
        struct matcher *matcher = &matchers[matcher_count];
        matcher->kind = path_rule_flags(rule) & PATH_HIDE ? GUARD_HIDE : GUARD_PROTECT;
        matcher->matched = &matched[matcher_count];
        if (start_rule(search, pin, rule, matcher, &top.of[matcher_count]) < 0)
            return -1;
        needs_listing |= top.of[matcher_count++] != 0;
    }
    return needs_listing ? search_list(search, "", visit, &top) : 0;
}
