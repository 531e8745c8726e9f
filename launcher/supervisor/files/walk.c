#include "launcher/supervisor/files/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

static void miss(struct walk *walk, enum omission why)
{
    if (walk->miss)
        walk->miss(walk, why);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static size_t read_names(struct walk *walk, DIR *listing, char ***names)
{
    size_t count = 0;

    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (walk->entries_left == 0) {
            miss(walk, OMIT_TOO_MANY_ENTRIES);
            break;
        }
        walk->entries_left--;
        if (powerof2(count))
            *names = must(reallocarray(*names, count * 2 + 1, sizeof **names));
        (*names)[count++] = must(strdup(entry->d_name));
    }
    if (count > 0)
        qsort(*names, count, sizeof **names, by_name);
    return count;
}

// NOLINTNEXTLINE(misc-no-recursion): TASK_MAX_DEPTH bounds it
void walk_folder(struct walk *walk, int parent, const char *name)
{
    size_t length = strlen(walk->path);
    unsigned depth = length > 0 ? walk->depth + 1 : 0;
    auto_free char **names = NULL;

    if (depth >= TASK_MAX_DEPTH) {
        miss(walk, OMIT_TOO_DEEP);
        return;
    }
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) {
        fd_drop(&folder);
        miss(walk, OMIT_UNREADABLE);
        return;
    }
    size_t count = read_names(walk, listing, &names);
    for (size_t i = 0; i < count; i++) {
        struct stat entry;
        walk->depth = depth;
        snprintf(walk->path + length, sizeof walk->path - length, "%s%s", length > 0 ? "/" : "", names[i]);
        if (fstatat(folder, names[i], &entry, AT_SYMLINK_NOFOLLOW) < 0)
            miss(walk, OMIT_UNREADABLE);
        else if (walk->visit(walk, folder, names[i], &entry) && S_ISDIR(entry.st_mode))
            walk_folder(walk, folder, names[i]);
        free(names[i]);
    }
    walk->path[length] = '\0';
    closedir(listing);
}
