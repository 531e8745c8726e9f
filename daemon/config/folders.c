#include "daemon/config/folders.h"

#include <stdio.h>

#define LINKS_MAX 40

struct writable {
    size_t count;
    char **folders;
};

static bool lies_beneath(const char *path, const struct writable *writable)
{
    for (size_t i = 0; i < writable->count; i++) {
        const char *below = path_below(path, writable->folders[i]);
        if (below && below[0])
            return true;
    }
    return false;
}

/* Takes one step from `path`, in which "" is the root. False if the result would not fit. */
static bool step(char path[SCOPE_PATH_BYTES], const char *name, size_t length)
{
    size_t used = strlen(path);

    if (length == 2 && strncmp(name, "..", 2) == 0) {
        char *slash = strrchr(path, '/');
        if (slash)
            *slash = '\0';
    } else if (length > 1 || name[0] != '.') {
        if (used + 1 + length >= SCOPE_PATH_BYTES)
            return false;
        (void)snprintf(path + used, SCOPE_PATH_BYTES - used, "/%.*s", (int)length, name);
    }
    return true;
}

/*
 * Walks one component at a time, because realpath would pass through a planted link on its way from one of the
 * operator's. A path that loops or grows too long stays as written; the launcher then refuses the link in it.
 */
static char *resolve(const char *written, const struct writable *writable)
{
    char path[SCOPE_PATH_BYTES] = "", target[PATH_MAX];
    auto_free char *pending = must(strdup(written));
    const char *at = pending;

    for (int links = 0; *(at += strspn(at, "/"));) {
        size_t length = strcspn(at, "/");
        if (links > LINKS_MAX || !step(path, at, length))
            return must(strdup(written));
        at += length;

        ssize_t size = lies_beneath(path, writable) ? -1 : readlink(path, target, sizeof(target));
        if (size <= 0)
            continue;
        char *rest;
        if (asprintf(&rest, "%.*s%s", (int)size, target, at) < 0)
            abort();
        free(pending);
        at = pending = rest;
        links++;
        step(path, "..", 2);
        if (target[0] == '/')
            path[0] = '\0';
    }
    return must(strdup(path[0] ? path : "/"));
}

static void resolve_each(struct granted_folder *folders, size_t count, const struct writable *writable)
{
    for (size_t i = 0; i < count; i++) {
        free(folders[i].real);
        folders[i].real = resolve(folders[i].written, writable);
    }
}

void folders_resolve(struct config *config)
{
    const struct writable none = { 0 };
    struct writable writable = { 0 };

    /* A planted link can add a wrong folder to this list, but that only makes the second pass follow fewer links. */
    for (size_t i = 0; i < config->key_count; i++) {
        const struct grant *grant = &config->keys[i].grant;
        for (size_t j = 0; j < grant->write_count; j++) {
            writable.folders = must(reallocarray(writable.folders, writable.count + 1, sizeof(*writable.folders)));
            writable.folders[writable.count++] = resolve(grant->write[j].written, &none);
        }
    }
    for (size_t i = 0; i < config->key_count; i++) {
        struct grant *grant = &config->keys[i].grant;
        resolve_each(grant->read, grant->read_count, &writable);
        resolve_each(grant->write, grant->write_count, &writable);
    }
    for (size_t i = 0; i < writable.count; i++)
        free(writable.folders[i]);
    free(writable.folders);
}
