#include "launcher/supervisor/files/changes.h"

#include "launcher/supervisor/files/git_index.h"
#include "launcher/supervisor/files/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

struct layers {
    struct sender *sender;
    int lower, upper, merged;
    bool has_renames;                  /* a folder may show what the lower layer has under another name */
    bool in_place[TASK_MAX_DEPTH + 1]; /* by depth: this folder shows what the lower layer has under its name */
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

enum evidence { NO_EVIDENCE, FROM_HERE, FROM_ELSEWHERE };

/* An entry that is not in the upper layer is listed with its inode number in the lower one. */
static enum evidence weigh(int lower, int upper, int merged, const struct dirent *entry)
{
    struct stat before;
    struct stat now;

    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
        fstatat(upper, entry->d_name, &now, AT_SYMLINK_NOFOLLOW) == 0)
        return NO_EVIDENCE;
    if (fstatat(lower, entry->d_name, &before, AT_SYMLINK_NOFOLLOW) < 0 || before.st_ino != entry->d_ino)
        return FROM_ELSEWHERE;
    /* A file with several links may be in another folder too. Btrfs repeats its numbers in each subvolume. */
    bool is_unique = (S_ISDIR(before.st_mode) || before.st_nlink == 1) &&
                     fstatat(merged, entry->d_name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
                     now.st_ctim.tv_sec == before.st_ctim.tv_sec && now.st_ctim.tv_nsec == before.st_ctim.tv_nsec;
    return is_unique ? FROM_HERE : NO_EVIDENCE;
}

/* Only root can read where such an overlay's folder came from, so its entries have to tell. A wrong "no" costs time. */
static bool shows_own_lower_folder(const struct layers *layers, const char *path)
{
    auto_fd int lower = open_in(layers->lower, path, O_PATH | O_DIRECTORY);
    auto_fd int upper = open_in(layers->upper, path, O_PATH | O_DIRECTORY);
    int merged = open_in(layers->merged, path, O_RDONLY | O_DIRECTORY);
    DIR *listing = merged < 0 ? NULL : fdopendir(merged);
    enum evidence evidence = NO_EVIDENCE;

    if (!listing) {
        fd_drop(&merged);
        return false;
    }
    for (const struct dirent *entry; evidence == NO_EVIDENCE && (entry = readdir(listing));)
        evidence = weigh(lower, upper, merged, entry);
    closedir(listing);
    return evidence == FROM_HERE;
}

/* Opening a file to write, or touching it, copies it up without changing it. */
static bool same_contents(const struct layers *layers, const char *path, bool is_link)
{
    static char old[64 * KIB];
    static char new[sizeof old];
    auto_fd int before = open_in(layers->lower, path, is_link ? O_PATH : O_RDONLY | O_NONBLOCK);
    auto_fd int after = open_in(layers->merged, path, is_link ? O_PATH : O_RDONLY | O_NONBLOCK);
    ssize_t size;

    do {
        size = is_link ? readlinkat(before, "", old, sizeof old) : read(before, old, sizeof old);
        ssize_t other = is_link ? readlinkat(after, "", new, sizeof new) : read(after, new, sizeof new);
        if (size < 0 || other != size || memcmp(old, new, (size_t)size) != 0)
            return false;
    } while (size > 0 && !is_link);
    return true;
}

static bool is_refreshed_git_index(const struct layers *layers, const char *path)
{
    const char *slash = strrchr(path, '/');

    if (strcmp(slash ? slash + 1 : path, "index") != 0)
        return false;
    auto_fd int before = open_in(layers->lower, path, O_RDONLY | O_NONBLOCK);
    auto_fd int after = open_in(layers->merged, path, O_RDONLY | O_NONBLOCK);
    return git_indexes_agree(before, after);
}

static bool differs(const struct layers *layers, const char *path, const struct stat *before, const struct stat *after)
{
    /* Git writes its index anew, with the sandbox's umask and not the user's. */
    if (S_ISREG(before->st_mode) && S_ISREG(after->st_mode) && !((before->st_mode ^ after->st_mode) & ~0066U) &&
        is_refreshed_git_index(layers, path))
        return false;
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

/* What is still there under the same name, the other walk deals with. */
static bool visit_hidden(struct walk *walk, UNUSED int folder, UNUSED const char *name, UNUSED const struct stat *entry)
{
    struct layers *layers = walk->context;
    struct stat unused;

    if (stat_in(layers->merged, walk->path, &unused) || errno == EACCES)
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

/* In a folder that is in place, only the upper layer can differ. Any other is compared as a whole. */
static void enter(struct walk *walk, bool was_folder)
{
    struct layers *layers = walk->context;
    unsigned depth = walk->depth;
    bool in_place =
        was_folder && (layers->has_renames ? shows_own_lower_folder(layers, walk->path)
                                           : layers->in_place[depth] && !is_opaque(layers->upper, walk->path));
    auto_fd int folder = open_in(in_place ? layers->upper : layers->merged, walk->path, O_PATH | O_DIRECTORY);

    if (in_place && folder < 0 && errno == ENOENT)
        return;
    if (was_folder && !in_place)
        list_hidden(walk);
    layers->in_place[depth + 1] = in_place;
    walk_folder(walk, folder, ".");
}

static bool visit(struct walk *walk, int folder, const char *name, const struct stat *entry)
{
    struct layers *layers = walk->context;
    struct stat before;
    bool existed = stat_in(layers->lower, walk->path, &before);
    bool was_folder = existed && S_ISDIR(before.st_mode);

    if (is_whiteout(entry)) {
        if (existed)
            send_change(layers->sender, ENTRY_DELETED, walk->path);
    } else if (existed ? differs(layers, walk->path, &before, entry) : !is_placeholder(entry->st_mode)) {
        send_change(layers->sender, existed ? ENTRY_CHANGED : ENTRY_ADDED, walk->path);
        if (!S_ISDIR(entry->st_mode))
            send_file(layers->sender, folder, name, walk->path, entry);
    }
    if (S_ISDIR(entry->st_mode))
        enter(walk, was_folder);
    else if (was_folder)
        list_hidden(walk);
    return false;
}

void collect_changes(struct sender *sender, const struct sandbox *sandbox)
{
    struct layers layers = {
        sender,  sandbox->overlay_lower, sandbox->overlay_upper, sandbox->overlay_merged, sandbox->overlay_is_roots,
        { true }
    };
    struct walk walk = { .visit = visit, .miss = miss, .context = &layers, .entries_left = WALK_MAX_ENTRIES };

    walk_folder(&walk, layers.upper, ".");
}
