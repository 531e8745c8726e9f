/* A fresh root. The host's tree is not forbidden but absent: pivot_root, then the old root is detached. */
#include "launcher/controls/control.h"

#include "launcher/mounts/mount.h"
#include "launcher/mounts/mount_table.h"
#include "launcher/mounts/skeleton.h"
#include "launcher/mounts/space.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

/* A descriptor would stay behind in the host's mount namespace, but the working folder moves to the new one. */
static int carry_system_tree(struct sandbox *sandbox)
{
    auto_fd int tree = sandbox->plan.spec.stored.is_job ? -1 : fd_release(&sandbox->given.system_tree);

    return tree >= 0 && fchdir(tree) < 0 ? fail(sandbox, REMEDY_HOST, "entering the tree of the host's public files")
                                         : 0;
}

static int leave_system_tree(struct sandbox *sandbox)
{
    fd_drop(&sandbox->given.system_tree);
    return chdir("/") < 0 ? fail(sandbox, REMEDY_HOST, "leaving the tree of the host's public files") : 0;
}

/* Its own step, so that no mount below can ever be made in the host's namespace. */
static int separate(struct sandbox *sandbox)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail(sandbox, namespaces_remedy(), "making the mount namespace");
    return 0;
}

/* The supervisor stays there too, and so finds the workspace again though a folder above it be renamed. */
static int enter(struct sandbox *sandbox)
{
    const char *path = spec_work_dir(&sandbox->plan.spec);
    auto_fd int folder = open_unlinked(AT_FDCWD, path, O_DIRECTORY);

    if (folder < 0 || fchdir(folder) < 0)
        return refuse(sandbox, FAILURE_INVALID, errno, "let the folder's owner enter it", "entering %s", path);
    return 0;
}

/* pivot_root moves the workload's root along with the supervisor's. */
static int seal(struct sandbox *sandbox)
{
    if (skeleton_seal(sandbox) < 0)
        return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0)
        return fail(sandbox,
                    "run the daemon from a real root file system, not an initramfs or chroot; " REMEDY_CONTAINER,
                    "pivot_root");
    if (umount2(".", MNT_DETACH) < 0)
        return fail(sandbox, REMEDY_HOST, "detaching the host's root");
    if (enter(sandbox) < 0)
        return -1;
    /* It keeps this /proc in a copy, while the workload puts that of its own PID namespace there. */
    if (sandbox->kind == KIND_SESSION && unshare(CLONE_NEWNS) < 0)
        return fail(sandbox, REMEDY_HOST, "copying the mount namespace");
    return 0;
}

static int move_in(struct sandbox *sandbox)
{
    return sandbox->kind == KIND_SESSION && skeleton_replace_proc(sandbox) < 0 ? -1 : enter(sandbox);
}

static int limit_scratch(struct sandbox *sandbox)
{
    char options[64];
    uint64_t bytes = sandbox->limits.of[LIMIT_SCRATCH_BYTES];

    if (bytes == limit_specs[LIMIT_SCRATCH_BYTES].usual || sandbox->overlay_is_roots || sandbox->kind == KIND_COMMAND)
        return 0;
    scratch_options(bytes, options, sizeof options);
    if (mount(NULL, SCRATCH_VIEW, NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV, options) < 0)
        return fail(sandbox, REMEDY_HOST, "sizing the scratch space");
    return 0;
}

/* An image's root, and otherwise /tmp, is a mount of the writable space. What the disk's own records take is less. */
static int measure_disk(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    struct statvfs disk, scratch;

    if (statvfs(spec_has_image_root(spec) ? "/" : "/tmp", &disk) < 0 || statvfs(SCRATCH_VIEW, &scratch) < 0)
        return fail(sandbox, REMEDY_HOST, "reading the disk's size");
    uint64_t bytes = disk.f_blocks * disk.f_frsize;
    if (bytes > spec->stored.disk_bytes || bytes < spec->stored.disk_bytes / 2 ||
        (disk.f_blocks == scratch.f_blocks && disk.f_files == scratch.f_files))
        return mismatch(sandbox, "the writable space is not a disk of the size asked for");
    return note_number(sandbox, "disk_bytes", bytes);
}

static int measure(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    struct statvfs scratch, root;
    uint64_t wanted = sandbox->limits.of[LIMIT_SCRATCH_BYTES];

    int mounts = mount_table_check(sandbox);
    if (mounts < 0)
        return -1;
    if (statvfs(SCRATCH_VIEW, &scratch) < 0)
        return fail(sandbox, REMEDY_HOST, "reading the scratch size");
    if (scratch.f_blocks != howmany(wanted, scratch.f_frsize))
        return mismatch(sandbox, "the scratch space is not of the size asked for");
    if (spec->stored.disk_bytes > 0 && measure_disk(sandbox) < 0)
        return -1;
    if (spec->stored.disk_bytes == 0 && spec_has_image_root(spec) &&
        (statvfs("/", &root) < 0 || root.f_blocks != scratch.f_blocks || root.f_files != scratch.f_files))
        return mismatch(sandbox, "what is written to the image does not go to the scratch space");
    note_text(sandbox, "system", spec->stored.is_job ? "none" : spec_has_host_system(spec) ? "host" : "image");
    if (spec->stored.layer_count > 0)
        note_number(sandbox, "layers", spec->stored.layer_count);
    note_number(sandbox, "mounts", (uint64_t)mounts);
    note_flag(sandbox, "read_only", !spec_has_writable_root(spec));
    note_text(sandbox, "propagation", "private");
    return note_number(sandbox, "scratch_bytes", scratch.f_blocks * scratch.f_frsize);
}

static void preopen_files(UNUSED const struct sandbox *sandbox)
{
    preopen(MOUNT_TABLE);
}

const struct control control_root = {
    .id = CONTROL_ROOT,
    .apply = { [STAGE_HOST] = carry_system_tree,
               [STAGE_DROP] = leave_system_tree,
               [STAGE_INIT] = separate,
               [STAGE_BUILD] = skeleton_build,
               [STAGE_SEAL] = seal,
               [STAGE_CONFINE] = move_in,
               [STAGE_LIMIT] = limit_scratch },
    .preopen_files = preopen_files,
    .measure = { [PROCESS_WORKLOAD] = measure },
};
