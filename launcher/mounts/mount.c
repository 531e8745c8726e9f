#include "launcher/mounts/mount.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

uint64_t mount_attributes(unsigned traits)
{
    return MOUNT_ATTR_NOSUID | (traits & MOUNT_WRITABLE ? 0 : MOUNT_ATTR_RDONLY) |
           (traits & MOUNT_DEVICES ? 0 : MOUNT_ATTR_NODEV);
}

int open_unlinked(int base, const char *path, int flags)
{
    struct open_how how = { .flags = (uint64_t)flags | O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };

    return (int)syscall(SYS_openat2, base, path, &how, sizeof how);
}

int open_made(int base, const char *path, mode_t mode)
{
    auto_free char *copy = must(strdup(path));
    char *rest = copy + (*copy == '/');
    auto_fd int place = -1;

    for (const char *name; (name = strsep(&rest, "/"));) {
        auto_fd int above = fd_release(&place);
        int parent = above >= 0 ? above : base;
        if (mkdirat(parent, name, 0755) == 0 && !rest && mode != 0755 && fchmodat(parent, name, mode, 0) < 0)
            return -1;
        if ((place = open_unlinked(parent, name, O_DIRECTORY)) < 0)
            return -1;
    }
    return fd_release(&place);
}

int copy_mount(int base, const char *path, unsigned traits)
{
    struct mount_attr attributes = { .attr_set = mount_attributes(traits), .propagation = MS_PRIVATE };
    auto_fd int copy = open_tree(base, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return -1;
    return fd_release(&copy);
}

static const char *relative(const char *target)
{
    return target[1] ? target + 1 : ".";
}

static int record(struct sandbox *sandbox, int base, const char *path, const char *target, unsigned traits)
{
    struct layout *layout = &sandbox->layout;
    size_t bytes = strlen(target) + 1;
    struct statx mounted;

    if (layout->count == LAYOUT_MAX_MOUNTS || bytes > sizeof layout->names - layout->names_bytes)
        return refuse(sandbox, FAILURE_INVALID, 0,
                      "hide or protect whole folders, or use an image with fewer entries at its top",
                      "a sandbox has at most %d mounts", LAYOUT_MAX_MOUNTS);
    if (statx(base, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &mounted) < 0)
        return fail(sandbox, REMEDY_HOST, "identifying the mount at %s", target);
    layout->mounts[layout->count++] =
        (struct planned_mount){ (uint32_t)mounted.stx_mnt_id, (uint16_t)traits, (uint16_t)layout->names_bytes };
    memcpy(layout->names + layout->names_bytes, target, bytes);
    layout->names_bytes += bytes;
    return 0;
}

int layout_record(struct sandbox *sandbox, const char *target, unsigned traits)
{
    return record(sandbox, AT_FDCWD, relative(target), target, traits);
}

/* In a user namespace, the kernel gives a new /proc only if it keeps access times as the host's does. */
static unsigned long proc_time_flags(void)
{
    struct statvfs host;

    /* While a session's is replaced, the old one lies aside. */
    if (statvfs(access("/proc/self", F_OK) == 0 ? "/proc" : CANARY_DIR, &host) < 0)
        return 0;
    return (host.f_flag & ST_NODIRATIME ? MS_NODIRATIME : 0) | (host.f_flag & ST_NOATIME ? MS_NOATIME : 0) |
           (host.f_flag & (ST_NOATIME | ST_RELATIME) ? 0 : MS_STRICTATIME);
}

int layout_mount(struct sandbox *sandbox, const char *type, const char *target, const char *options, unsigned traits)
{
    bool is_proc = strcmp(type, "proc") == 0;
    unsigned long flags = MS_NOSUID | (traits & MOUNT_DEVICES ? 0 : MS_NODEV) | (is_proc ? proc_time_flags() : 0);

    if (mount(type, relative(target), type, flags, options) < 0) {
        bool masked = errno == EPERM && is_proc;
        const char *remedy = errno == ENODEV ? "load that file system's kernel module" : REMEDY_HOST;
        return fail(sandbox, masked ? REMEDY_MASKED_PROC : remedy, "mounting %s at %s", type, target);
    }
    return layout_record(sandbox, target, traits);
}

int layout_bind(struct sandbox *sandbox, const char *source, const char *target, unsigned traits)
{
    struct mount_attr attributes = { .attr_set = mount_attributes(traits) };

    if (mount(source, relative(target), NULL, MS_BIND | (traits & MOUNT_TREE ? MS_REC : 0), NULL) < 0 ||
        mount_setattr(AT_FDCWD, relative(target), AT_RECURSIVE, &attributes, sizeof attributes) < 0)
        return fail(sandbox, REMEDY_HOST, "mounting %s at %s", source, target);
    return layout_record(sandbox, target, traits);
}

/* Whether a folder lies on a mount that we filled ourselves, where a new mount point changes nothing on the host. */
static bool is_ours(const struct layout *layout, int folder)
{
    struct statx seen;

    if (statx(folder, "", AT_EMPTY_PATH, STATX_MNT_ID, &seen) < 0)
        return false;
    for (uint32_t i = 0; i < layout->count; i++)
        if (layout->mounts[i].id == seen.stx_mnt_id)
            return !(layout->mounts[i].traits & (MOUNT_HOST | MOUNT_TREE));
    return false;
}

int layout_mount_point(const struct layout *layout, const char *target, bool is_file)
{
    auto_free char *path = must(strdup(target + 1));
    char *rest = path;
    auto_fd int place = open(".", O_PATH | O_CLOEXEC);

    for (const char *name; place >= 0 && (name = strsep(&rest, "/"));) {
        auto_fd int parent = fd_release(&place);
        if (strcmp(name, "..") == 0)
            errno = EINVAL;
        else if (!is_ours(layout, parent) ||
                 (is_file && !rest ? mknodat(parent, name, S_IFREG, 0) : mkdirat(parent, name, 0755)) == 0 ||
                 errno == EEXIST)
            place = open_unlinked(parent, name, is_file && !rest ? 0 : O_DIRECTORY);
    }
    return fd_release(&place);
}

static bool is_folder(int fd)
{
    struct stat seen;

    return fstat(fd, &seen) == 0 && S_ISDIR(seen.st_mode);
}

int layout_attach(struct sandbox *sandbox, int tree, const char *target, unsigned traits)
{
    bool is_file = !is_folder(tree);
    auto_fd int point = layout_mount_point(&sandbox->layout, target, is_file);

    if (point < 0)
        return refuse(sandbox, FAILURE_INVALID, errno,
                      "choose a target with no symlink in it; inside another mounted folder it must already exist",
                      "reaching the mount target %s", target);
    if (is_file && is_folder(point))
        return refuse(sandbox, FAILURE_INVALID, 0, "add the file's name to the target",
                      "a file cannot be mounted on the folder %s", target);
    return layout_attach_at(sandbox, tree, point, target, traits);
}

int layout_attach_at(struct sandbox *sandbox, int tree, int point, const char *target, unsigned traits)
{
    if (tree < 0 || point < 0 || move_mount(tree, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail(sandbox, REMEDY_HOST, "mounting %s", target);
    return record(sandbox, tree, "", target, traits);
}

int layout_attach_copy(struct sandbox *sandbox, int folder, const char *target, unsigned traits)
{
    auto_fd int copy = open_tree(folder, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

    return copy < 0 ? fail(sandbox, REMEDY_HOST, "mounting %s", target) : layout_attach(sandbox, copy, target, traits);
}
