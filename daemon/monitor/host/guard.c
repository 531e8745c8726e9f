#include "daemon/monitor/host/guard.h"

#include "proto/base/locations.h"

#include <sys/stat.h>

static int guard_inode(struct guarded *guarded, const char *path)
{
    struct stat seen;

    if (stat(path, &seen) < 0)
        return -1;
    for (uint32_t i = 0; i < guarded->count; i++)
        if (guarded->inodes[i].device == seen.st_dev && guarded->inodes[i].number == seen.st_ino)
            return 0;
    errno = ENAMETOOLONG;
    if (guarded->count == PLAN_MAX_GUARDED)
        return -1;
    guarded->inodes[guarded->count++] = (struct inode_id){ seen.st_dev, seen.st_ino };
    return 0;
}

static int guard_parents(struct guarded *guarded, const char *path)
{
    auto_free char *copy = must(strdup(path));

    for (char *slash; (slash = strrchr(copy, '/'));) {
        *slash = '\0';
        if (guard_inode(guarded, *copy ? copy : "/") < 0)
            return -1;
    }
    return 0;
}

int guard_survey(struct guard *guard, const struct options *options, struct error *error)
{
    auto_free char *keys = path_join(options->config_dir, "keys");
    auto_free char *secrets = path_join(options->config_dir, "secrets");
    const char *const own[] = { options->config_dir, keys, options->state_dir, options->socket,
                                access(secrets, F_OK) == 0 ? secrets : keys };
    struct guarded guarded = { 0 };
    bool in_system = false;

    for (size_t i = 0; i < COUNT(own); i++)
        if (guard_inode(&guarded, own[i]) < 0)
            return error_invalid(error, "cannot look at %s: %s", own[i], strerror(errno));
    guarded.private_count = guarded.count;
    /* The folders above it as it is spelled count too: a symlink among them could be turned elsewhere. */
    for (size_t i = 0; i < COUNT(own); i++) {
        auto_free char *real = realpath(own[i], NULL);
        if (!real || guard_parents(&guarded, real) < 0 || guard_parents(&guarded, own[i]) < 0)
            return error_invalid(error, "cannot look at the folders above %s: %s", own[i], strerror(errno));
        in_system |= path_below(real, "/usr") != NULL;
    }
    *guard = (struct guard){ guarded, in_system };
    return 0;
}
