#include "launcher/guards/aliases.h"

#include "launcher/guards/trace.h"

#include <fcntl.h>

/* The guarded files that have several names. */
static struct linked {
    struct inode_id inode;
    enum guard_kind kind;
} * linked;
static size_t linked_count;

static int by_inode(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct inode_id));
}

// NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds it
static int look_within(struct search *search, const char *path, int folder, const char *name, unsigned type,
                       void *context)
{
    enum guard_kind kind = *(const enum guard_kind *)context;
    struct stat seen;

    if (type == DT_DIR)
        return search_list(search, path, look_within, context);
    if (type == DT_LNK && kind == GUARD_PROTECT)
        return MIN(trace(search, path, kind, NULL), 0);
    if (type != DT_REG || fstatat(folder, name, &seen, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 || seen.st_nlink < 2)
        return 0;
    if (powerof2(linked_count))
        linked = must(reallocarray(linked, 2 * linked_count + 1, sizeof *linked));
    linked[linked_count++] = (struct linked){ { seen.st_dev, seen.st_ino }, kind };
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds it
static int look_for_links(struct search *search, const char *path, int folder, const char *name, unsigned type,
                          void *context)
{
    struct stat seen;

    if (type == DT_DIR)
        return search_list(search, path, look_for_links, context);
    if (type != DT_REG || fstatat(folder, name, &seen, AT_SYMLINK_NOFOLLOW) < 0 || seen.st_nlink < 2)
        return 0;
    const struct linked *found =
        bsearch(&(struct inode_id){ seen.st_dev, seen.st_ino }, linked, linked_count, sizeof *linked, by_inode);
    return found ? MIN(trace(search, path, found->kind, NULL), 0) : 0;
}

/* A file that is both hidden and protected is listed once, as hidden. */
static void sort_linked(void)
{
    size_t kept = 1;

    qsort(linked, linked_count, sizeof *linked, by_inode);
    for (size_t i = 1; i < linked_count; i++) {
        if (by_inode(&linked[i], &linked[kept - 1]) != 0)
            linked[kept++] = linked[i];
        linked[kept - 1].kind = MAX(linked[kept - 1].kind, linked[i].kind);
    }
    linked_count = kept;
}

int guards_add_aliases(struct search *search)
{
    linked_count = 0;
    /* The list grows meanwhile. A link that is in it has been followed already. */
    for (size_t i = 0; i < search->count; i++) {
        struct guard guard = search->guards[i];
        auto_fd int place = guard.kind == GUARD_ANCHOR ? -1 : search_open(search, guard.path);
        struct stat seen;
        if (fstat(place, &seen) == 0 && !S_ISLNK(seen.st_mode) &&
            look_within(search, guard.path, place, "", IFTODT(seen.st_mode), &guard.kind) < 0)
            return -1;
    }
    if (linked_count == 0)
        return 0;
    sort_linked();
    return search_list(search, "", look_for_links, NULL);
}
