#include "launcher/supervisor/files/changes.h"

#include "launcher/supervisor/files/walk.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

struct layers {
    struct sender *sender;
    int lower, upper;
    bool replaced[TASK_MAX_DEPTH + 1]; /* by depth: this folder or one above it was removed and made again */
};

static int open_in(int layer, const char *path, int flags)
{
    struct open_how how = { .flags = (uint64_t)flags | O_NOFOLLOW | O_CLOEXEC,
                            .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
    return (int)syscall(SYS_openat2, layer, path, &how, sizeof how);
}

static bool stat_in(int layer, const char *path, struct stat *out)
{
    auto_fd int fd = open_in(layer, path, O_PATH);
    return fd >= 0 && fstat(fd, out) == 0;
}

static bool is_whiteout(const struct stat *entry)
{
    return S_ISCHR(entry->st_mode) && entry->st_rdev == 0;
}

static bool is_opaque(int upper, const char *path)
{
    char value = 0;
    auto_fd int folder = open_in(upper, path, O_RDONLY | O_DIRECTORY);
    return fgetxattr(folder, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

/* Opening a file to write, or touching it, copies it up without changing it. */
static bool same_contents(const struct layers *layers, const char *path, bool is_link)
{
    static char old[64 * KIB];
    static char new[sizeof old];
    auto_fd int before = open_in(layers->lower, path, is_link ? O_PATH : O_RDONLY | O_NONBLOCK);
    auto_fd int after = open_in(layers->upper, path, is_link ? O_PATH : O_RDONLY | O_NONBLOCK);
    ssize_t size;

    do {
        size = is_link ? readlinkat(before, "", old, sizeof old) : read(before, old, sizeof old);
        ssize_t other = is_link ? readlinkat(after, "", new, sizeof new) : read(after, new, sizeof new);
        if (size < 0 || other != size || memcmp(old, new, (size_t)size) != 0)
            return false;
    } while (size > 0 && !is_link);
    return true;
}

static bool differs(const struct layers *layers, const char *path, const struct stat *before, const struct stat *after)
{
    if (before->st_mode != after->st_mode)
        return true;
    if (!S_ISREG(after->st_mode) && !S_ISLNK(after->st_mode))
        return false;
    return before->st_size != after->st_size || !same_contents(layers, path, S_ISLNK(after->st_mode));
}

static void miss(struct walk *walk, enum omission why)
{
    struct layers *layers = walk->context;
    layers->sender->done.changes_complete = false;
    send_omission(layers->sender, walk->path, why);
}

/* What the upper layer has under the same name, its own walk deals with. */
static bool visit_hidden(struct walk *walk, UNUSED int folder, UNUSED const char *name, UNUSED const struct stat *entry)
{
    struct layers *layers = walk->context;
    struct stat unused;

    if (stat_in(layers->upper, walk->path, &unused))
        return false;
    send_change(layers->sender, ENTRY_DELETED, walk->path);
    return true;
}

static void list_hidden(struct walk *walk)
{
    struct walk hidden = *walk;
    auto_fd int folder = open_in(((struct layers *)walk->context)->lower, walk->path, O_PATH | O_DIRECTORY);

    hidden.visit = visit_hidden;
    walk_folder(&hidden, folder, ".");
    walk->entries_left = hidden.entries_left;
}

static bool visit_upper(struct walk *walk, int folder, const char *name, const struct stat *entry)
{
    struct layers *layers = walk->context;
    struct stat before;
    bool existed = stat_in(layers->lower, walk->path, &before);
    bool is_folder = S_ISDIR(entry->st_mode);

    if (is_whiteout(entry)) {
        if (existed)
            send_change(layers->sender, ENTRY_DELETED, walk->path);
    } else if (!existed || differs(layers, walk->path, &before, entry)) {
        send_change(layers->sender, existed ? ENTRY_CHANGED : ENTRY_ADDED, walk->path);
        if (!is_folder)
            send_file(layers->sender, folder, name, walk->path, entry);
    }
    layers->replaced[walk->depth + 1] =
        !is_folder || layers->replaced[walk->depth] || is_opaque(layers->upper, walk->path);
    if (existed && S_ISDIR(before.st_mode) && layers->replaced[walk->depth + 1])
        list_hidden(walk);
    return true;
}

void collect_changes(struct sender *sender, int lower, int upper)
{
    struct layers layers = { sender, lower, upper };
    struct walk walk = { .visit = visit_upper, .miss = miss, .context = &layers, .entries_left = WALK_MAX_ENTRIES };

    walk_folder(&walk, upper, ".");
}
