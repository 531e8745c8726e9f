#include "launcher/guards/guards.h"

#include "launcher/guards/aliases.h"
#include "launcher/guards/match.h"
#include "launcher/guards/sweeper.h"
#include "launcher/mounts/mount.h"
#include "launcher/mounts/own_files.h"
#include "proto/messages/variables.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#define SEARCH_MAX_ENTRIES 4000000
#define GUARD_TRAITS (MOUNT_TREE | MOUNT_COVERED)

static int copy_read_only(int place)
{
    struct mount_attr attributes = { .attr_set = mount_attributes(0) };
    auto_fd int copy = open_tree(place, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);

    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) < 0)
        return -1;
    return fd_release(&copy);
}

/*
 * A mount on a folder in the workspace would stop files from being renamed into and out of it. But the kernel holds a
 * folder in place if it is mounted on anywhere in the namespace. So a copy of each goes on a pile, where the next one
 * covers it.
 */
static int pile_up(struct sandbox *sandbox, int tree)
{
    auto_fd int top = mkdir(&ANCHORS[1], 0755) < 0 && errno != EEXIST ? -1 : open(&ANCHORS[1], O_PATH | O_CLOEXEC);

    return layout_attach_at(sandbox, tree, top, ANCHORS, GUARD_TRAITS | MOUNT_ANCHORS);
}

/* It has the size and time of the file, so that git takes a tracked one to be unchanged. */
static int make_cover(int place)
{
    static unsigned count;
    char path[64];
    struct stat seen;

    snprintf(path, sizeof path, OWN_STAGING "/cover-%u", count++);
    if (fstat(place, &seen) < 0 ||
        (S_ISDIR(seen.st_mode) ? mkdir(path, 0) : mknod(path, S_IFREG | (seen.st_mode & S_IXUSR), 0)) < 0 ||
        (S_ISREG(seen.st_mode) && truncate(path, seen.st_size) < 0) ||
        utimensat(AT_FDCWD, path, (struct timespec[]){ seen.st_mtim, seen.st_mtim }, 0) < 0)
        return -1;
    return copy_mount(AT_FDCWD, path, 0);
}

static void exclude_from_git(FILE *excludes, const char *path)
{
    if (strchr(path, '\n'))
        return;
    fprintf(excludes, "/");
    for (; *path; path++)
        fprintf(excludes, isalnum((unsigned char)*path) || *path == '/' ? "%c" : "\\%c", *path);
    fprintf(excludes, "\n");
}

static int mount_guard(struct search *search, const struct guard *guard, FILE *excludes)
{
    auto_free char *target = NULL;
    auto_fd int place = search_open(search, guard->path);
    auto_fd int tree = place < 0 ? -1 : (guard->kind == GUARD_HIDE ? make_cover : copy_read_only)(place);

    if (asprintf(&target, "%s/%s", search->folder->target, guard->path) < 0)
        abort();
    if (guard->kind == GUARD_ANCHOR && tree >= 0)
        return pile_up(search->sandbox, tree);
    if (guard->kind == GUARD_HIDE)
        exclude_from_git(excludes, guard->path);
    return layout_attach_at(search->sandbox, tree, place, target,
                            GUARD_TRAITS | (guard->kind == GUARD_HIDE ? MOUNT_HIDES : MOUNT_PROTECTS));
}

/* In a read-only folder only hiding has anything to add. */
static bool is_needless(const struct search *search, const struct guard *guard)
{
    for (const struct guard *other = search->guards; other < search->guards + search->count; other++)
        if (other != guard && other->kind >= MAX(guard->kind, GUARD_PROTECT) && path_below(guard->path, other->path))
            return true;
    return search->folder->use == FOLDER_READ && guard->kind != GUARD_HIDE;
}

static int guard_folder(struct sandbox *sandbox, const struct folder *folder, bool *matched, FILE *excludes)
{
    static struct search search;
    auto_fd int root = open_unlinked(AT_FDCWD, folder->target[1] ? folder->target + 1 : ".", 0);

    if (root < 0)
        return fail(sandbox, REMEDY_HOST, "opening %s", folder->target);
    search = (struct search){ .sandbox = sandbox, .folder = folder, .root = root, .entries_left = SEARCH_MAX_ENTRIES };
    snprintf(search.host_path, sizeof search.host_path, "%s%s%s", folder->granted,
             *folder->below && folder->granted[1] ? "/" : "", folder->below);
    if (guards_match(&search, &sandbox->pins[folder - sandbox->plan.spec.folders], matched) < 0 ||
        guards_add_aliases(&search) < 0)
        return -1;
    /* Each kind may lie within the one before. */
    for (enum guard_kind kind = GUARD_ANCHOR; kind <= GUARD_HIDE; kind++)
        for (const struct guard *guard = search.guards; guard < search.guards + search.count; guard++)
            if (guard->kind == kind && !is_needless(&search, guard) && mount_guard(&search, guard, excludes) < 0)
                return -1;
    return 0;
}

static void note_unmatched(struct sandbox *sandbox, const bool *matched)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    unsigned place = 0;

    FOR_EACH_PATH_RULE(rule, spec->path_rules, spec->path_rules_bytes) {
        if (path_rule_is_named(rule) && place < PATH_RULES_MAX_NAMED)
            sandbox->unmatched_rules |= (uint64_t) !*matched << place++;
        matched++;
    }
}

int guards_apply(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    bool matched[PATH_RULES_MAX] = { 0 };
    int status = 0;

    if (spec->path_rules_bytes == 0)
        return 0;
    if (sandbox->sweeper >= 0 && sweeper_greet(sandbox) < 0)
        return fail(sandbox, REMEDY_HOST, "starting the sweeper");
    if (own_files_mount(sandbox) < 0)
        return -1;
    FILE *excludes = fdopen(own_files_create(GIT_EXCLUDES), "w");
    if (!excludes)
        return fail(sandbox, REMEDY_HOST, "making " GIT_EXCLUDES);
    for (uint32_t i = 0; status == 0 && i < spec->folder_count; i++)
        status = guard_folder(sandbox, &spec->folders[i], matched, excludes);
    if (fclose(excludes) != 0 && status == 0)
        return fail(sandbox, REMEDY_HOST, "writing " GIT_EXCLUDES);
    fd_drop(&sandbox->sweeper_channel);
    note_unmatched(sandbox, matched);
    auto_fd int lid = status < 0 ? -1 : copy_mount(AT_FDCWD, &EMPTY_DIR[1], 0);
    return status < 0 ? -1 : pile_up(sandbox, lid);
}

/* None of them is empty, so the attempt removes nothing. The kernel looks for a mount first. */
static int measure_above(struct sandbox *sandbox, const char *target)
{
    auto_free char *path = must(strdup(target));

    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        if (rmdir(path) == 0 || (errno != EBUSY && errno != EROFS && errno != EACCES && errno != EPERM))
            return mismatch(sandbox, "%s could be renamed, with %s in it", path, target);
        for (uint32_t i = 0; i < sandbox->plan.spec.folder_count; i++)
            if (strcmp(path, sandbox->plan.spec.folders[i].target) == 0)
                return 0;
    }
    return 0;
}

/* A folder above may be closed, as an earlier command can leave it. */
static int measure_guard(struct sandbox *sandbox, const struct planned_mount *mount)
{
    const char *target = layout_target(&sandbox->layout, mount);
    struct statx seen = { 0 };
    struct statvfs flags;

    if (statx(AT_FDCWD, target, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID | STATX_TYPE, &seen) < 0
            ? errno != EACCES
            : seen.stx_mnt_id != mount->id)
        return mismatch(sandbox, "%s does not lead to the mount that guards it", target);
    if (mount->traits & MOUNT_HIDES && (access(target, R_OK) == 0 || errno != EACCES))
        return mismatch(sandbox, "%s can be read", target);
    if (mount->traits & MOUNT_PROTECTS && !S_ISLNK(seen.stx_mode) && statvfs(target, &flags) == 0 &&
        !(flags.f_flag & ST_RDONLY))
        return mismatch(sandbox, "%s can be written", target);
    return mount->traits & MOUNT_ANCHORS ? 0 : measure_above(sandbox, target);
}

int guards_measure(struct sandbox *sandbox)
{
    const struct layout *layout = &sandbox->layout;
    const struct planned_mount *lid = NULL;
    uint32_t hidden = 0, protected = 0;

    if (sandbox->plan.spec.path_rules_bytes == 0)
        return 0;
    for (const struct planned_mount *mount = layout->mounts; mount < layout->mounts + layout->count; mount++) {
        if (mount->traits & (MOUNT_HIDES | MOUNT_PROTECTS) && measure_guard(sandbox, mount) < 0)
            return -1;
        lid = mount->traits & MOUNT_ANCHORS ? mount : lid;
        hidden += (mount->traits & MOUNT_HIDES) != 0;
        protected += (mount->traits & MOUNT_PROTECTS) != 0;
    }
    if (!lid)
        return mismatch(sandbox, "no path has been hidden or protected");
    note_number(sandbox, "hidden", hidden);
    note_number(sandbox, "protected", protected);
    return measure_guard(sandbox, lid);
}
