#include "launcher/guards/trace.h"

#include "launcher/guards/sweeper.h"

#include <fcntl.h>
#include <stdio.h>

#define MAX_LINKS 40

enum { REFUSED = -1, MISSING, GOING, OUTSIDE };

struct trail {
    struct search *search;
    bool makes_missing, met_placeholder;
    unsigned links;
    char here[PATH_MAX]; /* on the host; empty for "/" */
    char ahead[2 * PATH_MAX];
};

/* NULL while the trail is above the folder. */
static const char *inside(const struct trail *trail)
{
    return path_below(trail->here, trail->search->host_path);
}

static int refuse_long(const struct trail *trail)
{
    return refuse(trail->search->sandbox, FAILURE_INVALID, ENAMETOOLONG, "shorten it", "following %.150s", trail->here);
}

static void step_back(struct trail *trail)
{
    char *slash = strrchr(trail->here, '/');

    if (slash)
        *slash = '\0';
}

/* The link itself is protected, and what it says takes its place in the path. */
static int follow_link(struct trail *trail, int parent, const char *name)
{
    auto_free char *rest = must(strdup(trail->ahead));
    ssize_t size = readlinkat(parent, name, trail->ahead, PATH_MAX);

    if (search_add(trail->search, inside(trail), GUARD_PROTECT) < 0)
        return REFUSED;
    if (size <= 0 || ++trail->links > MAX_LINKS)
        return OUTSIDE;
    if (snprintf(trail->ahead + size, PATH_MAX, "/%s", rest) >= PATH_MAX)
        return refuse_long(trail);
    step_back(trail);
    if (*trail->ahead == '/')
        *trail->here = '\0';
    return GOING;
}

static int step_inside(struct trail *trail, const char *above, const char *name)
{
    struct search *search = trail->search;
    auto_fd int parent = search_open(search, above);
    struct stat seen;
    bool is_missing = fstatat(parent, name, &seen, AT_SYMLINK_NOFOLLOW) < 0;

    if (is_missing && errno != ENOENT && errno != ENOTDIR)
        return search_cannot(search, "listing", above);
    /* Of "a/b", where a is a file, only a can be kept from becoming something else. */
    if (*above && (trail->makes_missing || !is_missing) &&
        search_add(search, above, is_missing && errno == ENOTDIR ? GUARD_PROTECT : GUARD_ANCHOR) < 0)
        return REFUSED;
    if (!is_missing && S_ISLNK(seen.st_mode))
        return follow_link(trail, parent, name);
    if (!is_missing && !is_placeholder(seen.st_mode))
        return GOING;
    if (!trail->makes_missing)
        return MISSING;
    trail->met_placeholder = true;
    return sweeper_hold(search->sandbox, parent, name) < 0 ? search_cannot(search, "keeping a place in", above) : GOING;
}

static int step(struct trail *trail, const char *name)
{
    auto_free char *above = inside(trail) ? must(strdup(inside(trail))) : NULL;
    size_t length = strlen(trail->here);

    if (!*name || strcmp(name, ".") == 0)
        return GOING;
    if (strcmp(name, "..") == 0) {
        step_back(trail);
        return above && *above && search_add(trail->search, above, GUARD_ANCHOR) < 0 ? REFUSED : GOING;
    }
    if (snprintf(trail->here + length, sizeof trail->here - length, "/%s", name) >= (int)(sizeof trail->here - length))
        return refuse_long(trail);
    if (above)
        return step_inside(trail, above, name);
    return path_below(trail->search->host_path, trail->here) ? GOING : OUTSIDE;
}

int trace(struct search *search, const char *path, enum guard_kind kind, char real[PATH_MAX])
{
    static struct trail trail;
    int state = GOING;

    trail = (struct trail){ .search = search,
                            .makes_missing = kind == GUARD_PROTECT && search->folder->use != FOLDER_READ };
    snprintf(trail.here, sizeof trail.here, "%s", search->host_path);
    if (snprintf(trail.ahead, PATH_MAX, "%s", path) >= PATH_MAX)
        return refuse_long(&trail);
    while (state == GOING && *trail.ahead) {
        size_t length = strcspn(trail.ahead, "/"), taken = length + (trail.ahead[length] == '/');
        auto_free char *name = must(strndup(trail.ahead, length));
        memmove(trail.ahead, trail.ahead + taken, strlen(trail.ahead + taken) + 1);
        state = step(&trail, name);
    }
    const char *found = state == GOING && inside(&trail) ? inside(&trail) : "";
    if (real)
        snprintf(real, PATH_MAX, "%s", found);
    if (state == REFUSED || (*found && search_add(search, found, kind) < 0))
        return -1;
    return state != MISSING && !trail.met_placeholder;
}
