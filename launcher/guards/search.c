#include "launcher/guards/search.h"

#include "launcher/mounts/mount.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

int search_open(const struct search *search, const char *path)
{
    return open_unlinked(search->root, *path ? path : ".", O_NOFOLLOW);
}

int search_add(struct search *search, const char *path, enum guard_kind kind)
{
    for (const struct guard *guard = search->guards; guard < search->guards + search->count; guard++) {
        const char *below = path_below(path, guard->path);
        if (below && guard->kind >= kind && (guard->kind != GUARD_ANCHOR || !*below))
            return 0;
    }
    if (search->count == COUNT(search->guards))
        return refuse(search->sandbox, FAILURE_INVALID, 0, "name the folders that hold them",
                      "over %d paths would be hidden or protected, with the folders above them", GUARDS_MAX);
    search->guards[search->count++] = (struct guard){ must(strdup(path)), kind };
    return 0;
}

/* The task can change the mode of what it owns, and can open by name what it cannot list. */
int search_cannot(struct search *search, const char *doing, const char *path)
{
    int cause = errno;
    auto_fd int place = search_open(search, path);
    struct stat seen;

    if (cause == ENOENT || cause == ENOTDIR || cause == EROFS ||
        (cause == EACCES && fstat(place, &seen) == 0 && seen.st_uid != geteuid() &&
         faccessat(place, "", strcmp(doing, "listing") == 0 ? X_OK : W_OK | X_OK, AT_EMPTY_PATH | AT_EACCESS) < 0))
        return 0;
    return refuse(search->sandbox, FAILURE_INVALID, cause,
                  "it may hold what is to be hidden or protected; open it to its owner, or use a narrower pattern",
                  "%s %s/%.150s", doing, search->folder->target, path);
}

static int visit_entry(struct search *search, const char *above, int folder, const struct dirent *entry, visitor *visit,
                       void *context)
{
    auto_free char *path = NULL;
    struct stat seen = { .st_mode = DTTOIF(entry->d_type) };

    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
        return 0;
    if (search->entries_left-- == 0)
        return refuse(search->sandbox, FAILURE_INVALID, 0, "use patterns without **, or a smaller folder",
                      "%s has too many files to search for what is to be hidden or protected", search->folder->target);
    if (asprintf(&path, "%s%s%s", above, *above ? "/" : "", entry->d_name) < 0)
        abort();
    if (entry->d_type == DT_UNKNOWN && fstatat(folder, entry->d_name, &seen, AT_SYMLINK_NOFOLLOW) < 0)
        return search_cannot(search, "listing", above);
    return visit(search, path, folder, entry->d_name, IFTODT(seen.st_mode), context);
}

int search_list(struct search *search, const char *path, visitor *visit, void *context)
{
    auto_fd int place = search_open(search, path);
    int folder = place < 0 ? -1 : openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), status = 0;

    if (folder < 0)
        return search_cannot(search, "listing", path);
    fd_drop(&place);
    DIR *listing = must(fdopendir(folder));
    for (const struct dirent *entry; status == 0 && (errno = 0, entry = readdir(listing));)
        status = visit_entry(search, path, folder, entry, visit, context);
    if (status == 0 && errno != 0)
        status = search_cannot(search, "listing", path);
    closedir(listing);
    return status;
}
