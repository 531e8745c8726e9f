#include "launcher/mounts/template.h"

#include "launcher/mounts/fittings.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define MANIFEST "manifest" /* at the template's root, outside every folder that is copied */

/* What it was built from, and its mounts. In the file, only the part of the layout that is in use follows. */
static struct {
    struct fitting_sources sources;
    struct layout layout;
} manifest;

/* An image brings its own /etc, and a read-only copy has no room for a new mount point. */
static bool suits(const struct shape *shape)
{
    for (uint32_t i = 0; i < shape->folder_count; i++)
        for (size_t k = 0; k < FITTING_COUNT; k++)
            if (shape->folders[i].use == FOLDER_IMAGE || path_below(shape->folders[i].target, fitting_folders[k]))
                return false;
    return true;
}

/* The host's files are looked at with a sandbox's rights, so that what a folder's mode hides from it stays hidden. */
static int look_as(uid_t id)
{
    const uint32_t overrides = CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH);
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

    setfsgid(id);
    setfsuid(id);
    if ((gid_t)setfsgid(-1) != id || (uid_t)setfsuid(-1) != id || syscall(SYS_capget, &header, held) < 0)
        return -1;
    held[0].effective = held[0].permitted & ~(id == 0 ? 0 : overrides);
    return (int)syscall(SYS_capset, &header, held);
}

/* Or the sandbox that built it would be the one that sees these files as its own. */
static int give_to_root(const char *path, UNUSED const struct stat *seen, UNUSED int kind, UNUSED struct FTW *place)
{
    return lchown(path, 0, 0);
}

static int write_manifest(const struct fitting_sources *sources, const struct layout *layout)
{
    const struct iovec parts[] = { { (void *)sources, sizeof *sources }, { (void *)layout, layout_size(layout) } };

    auto_fd int file = open(MANIFEST, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return file >= 0 && writev(file, parts, COUNT(parts)) == (ssize_t)(sizeof *sources + layout_size(layout)) ? 0 : -1;
}

/* The file system itself becomes read-only, which no sandbox's user namespace has the right to undo. */
static int build(struct sandbox *sandbox, const struct fitting_sources *sources)
{
    const unsigned long flags = MS_NOSUID | MS_NODEV;

    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -1;
    auto_fd int namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (namespace < 0 || mount("tmpfs", STAGING, "tmpfs", flags, "mode=755,size=1m") < 0 || chdir(STAGING) < 0 ||
        fittings_build(sandbox) < 0 || write_manifest(sources, &sandbox->layout) < 0 ||
        nftw(".", give_to_root, 8, FTW_PHYS | FTW_MOUNT) != 0 ||
        mount(NULL, ".", NULL, MS_REMOUNT | MS_RDONLY | flags, NULL) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        umount2(".", MNT_DETACH) < 0)
        return -1;
    return fd_release(&namespace);
}

/* These two need the working folder to be the template's root. */
static bool is_current(const struct fitting_sources *sources)
{
    auto_fd int file = open(MANIFEST, O_RDONLY | O_CLOEXEC);
    return file >= 0 && read(file, &manifest, sizeof manifest) > 0 &&
           memcmp(&manifest.sources, sources, sizeof *sources) == 0;
}

static void copy_folders(struct sandbox *sandbox)
{
    for (size_t i = 0; i < FITTING_COUNT; i++) {
        sandbox->fittings[i] =
            open_tree(AT_FDCWD, fitting_folders[i] + 1, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
        if (sandbox->fittings[i] < 0) {
            template_close(sandbox);
            return;
        }
    }
}

/* setns moves to the namespace's root, which is not where a daemon in a chroot has its own. */
static int go_back(struct sandbox *sandbox, const struct statx *root)
{
    struct statx seen;

    if (setns(FD_DAEMON, CLONE_NEWNS) < 0 || statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &seen) < 0)
        return fail(sandbox, REMEDY_HOST, "returning to the daemon's mount namespace");
    if (seen.stx_mnt_id != root->stx_mnt_id || seen.stx_ino != root->stx_ino)
        return refuse(sandbox, FAILURE_ENFORCEMENT, 0, REMEDY_REAL_ROOT, "the daemon's root is not its namespace's");
    return 0;
}

/* If this fails, so will the sandbox's own building, and that says why. */
static void renew(struct sandbox *sandbox, const struct fitting_sources *sources)
{
    auto_fd int namespace = build(sandbox, sources);
    const uint32_t type = MESSAGE_TEMPLATE;

    sandbox->layout.count = sandbox->layout.names_bytes = 0;
    if (namespace < 0 || !is_current(sources))
        return;
    channel_send(FD_CHANNEL, &type, sizeof type, &(struct passed_fds){ 1, { namespace } });
    copy_folders(sandbox);
}

static int copy_or_renew(struct sandbox *sandbox, int lent)
{
    struct fitting_sources sources;
    struct statx root;

    if (statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &root) < 0)
        return 0;
    fittings_survey(&sources);
    /* With nothing to enter, this only shows that there is a way back. It takes CAP_SYS_CHROOT. */
    if (setns(lent >= 0 ? lent : FD_DAEMON, CLONE_NEWNS) < 0)
        return 0;
    if (lent >= 0 && is_current(&sources))
        copy_folders(sandbox);
    if (!template_is_copied(sandbox)) {
        if (go_back(sandbox, &root) < 0)
            return -1;
        renew(sandbox, &sources);
    }
    return go_back(sandbox, &root);
}

int template_copy(struct sandbox *sandbox)
{
    auto_fd int lent = fd_release(&sandbox->template);

    if (!sandbox_is_privileged(sandbox) || !suits(&sandbox->plan.shape))
        return 0;
    int status = look_as(sandbox->host_uid) < 0 ? 0 : copy_or_renew(sandbox, lent);
    return look_as(0) < 0 ? fail(sandbox, REMEDY_HOST, "taking back the daemon's rights to files") : status;
}

int template_attach(struct sandbox *sandbox)
{
    const struct layout *layout = &manifest.layout;

    for (size_t i = 0; i < FITTING_COUNT; i++) {
        const char *folder = fitting_folders[i];
        if (mkdir(folder + 1, 0755) < 0 ||
            move_mount(sandbox->fittings[i], "", AT_FDCWD, folder + 1, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return fail(sandbox, REMEDY_HOST, "mounting %s", folder);
        if (layout_record(sandbox, folder, MOUNT_COVERED) < 0)
            return -1;
    }
    template_close(sandbox);
    for (uint32_t i = 0; i < layout->count; i++)
        if (layout_record(sandbox, layout_target(layout, &layout->mounts[i]), layout->mounts[i].traits) < 0)
            return -1;
    return 0;
}

void template_close(struct sandbox *sandbox)
{
    for (size_t i = 0; i < FITTING_COUNT; i++)
        fd_drop(&sandbox->fittings[i]);
}
