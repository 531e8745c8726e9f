#include "launcher/mounts/skeleton.h"

#include "launcher/mounts/etc.h"
#include "launcher/mounts/mount.h"
#include "launcher/mounts/space.h"
#include "launcher/mounts/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>

#define CANARY_TEXT "Landlock refuses to open this file, and so shows that it is in force.\n"
#define REMEDY_IMAGE "use an image in which that is a folder or absent, with no symlink on the way"

/* On an image each is a tmpfs, so that nothing in them is the image's, or can be changed. */
static const char *const own_folders[] = { "/dev", "/sys", CANARY_DIR };

static const char *const folders[] = { "/dev/pts", "/dev/shm", "/sys/fs", CGROUP_VIEW, (EMPTY_DIR) };

static const struct {
    const char *path, *to;
} links[] = {
    { "/dev/fd", "/proc/self/fd" },       { "/dev/stdin", "/proc/self/fd/0" }, { "/dev/stdout", "/proc/self/fd/1" },
    { "/dev/stderr", "/proc/self/fd/2" }, { "/dev/ptmx", "pts/ptmx" },
};

static const char *const devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"
};

static int mount_root(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    bool is_image = spec_has_image_root(spec);

    if (mkdir(NEW_ROOT, 0755) < 0 ||
        (is_image ? mount(TREE, NEW_ROOT, NULL, MS_BIND, NULL)
                  : mount("tmpfs", NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV,
                          spec->stored.is_job ? "mode=755,size=64m" : "mode=755,size=4m")) < 0 ||
        chdir(NEW_ROOT) < 0)
        return fail(sandbox, REMEDY_HOST, "mounting the root");
    return layout_record(
        sandbox, "/", !is_image ? MOUNT_COVERED : MOUNT_LAYERS | (spec_has_writable_root(spec) ? MOUNT_WRITABLE : 0));
}

/* Once this has passed, a mount there follows no link of an image's. */
static int make_point(struct sandbox *sandbox, const char *path)
{
    auto_fd int point = open_made(AT_FDCWD, path, 0755);

    return point < 0 ? refuse(sandbox, FAILURE_INVALID, errno, REMEDY_IMAGE, "making %s", path) : 0;
}

static int furnish(struct sandbox *sandbox)
{
    bool is_image = spec_has_image_root(&sandbox->plan.spec);

    for (size_t i = 0; i < COUNT(own_folders); i++)
        if (make_point(sandbox, own_folders[i]) < 0 ||
            (is_image && layout_mount(sandbox, "tmpfs", own_folders[i], "mode=755,size=64k", MOUNT_COVERED) < 0))
            return -1;
    if (make_point(sandbox, "/proc") < 0 || (!is_image && make_point(sandbox, "/run") < 0))
        return -1;
    for (size_t i = 0; i < COUNT(folders); i++)
        if (mkdir(folders[i] + 1, 0755) < 0)
            return fail(sandbox, REMEDY_HOST, "making %s", folders[i]);
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlink(links[i].to, links[i].path + 1) < 0)
            return fail(sandbox, REMEDY_HOST, "linking %s", links[i].path);
    auto_fd int canary = open(&CANARY_FILE[1], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (canary < 0 || write(canary, CANARY_TEXT, strlen(CANARY_TEXT)) < 0)
        return fail(sandbox, REMEDY_HOST, "writing " CANARY_FILE);
    return etc_write(sandbox);
}

static int mount_proc(struct sandbox *sandbox)
{
    if (layout_mount(sandbox, "proc", "/proc", NULL, MOUNT_WRITABLE | MOUNT_COVERED) < 0)
        return -1;
    /* Some settings of a namespace are open to its uid 0, with no capability. */
    if (spec_is_root(&sandbox->plan.spec) && layout_bind(sandbox, "proc/sys", "/proc/sys", MOUNT_COVERED) < 0)
        return -1;
    /* It lists the kernel keys of the host uid, which without root is the daemon's user's. */
    if (sandbox_is_privileged(sandbox) || access("proc/keys", F_OK) < 0)
        return 0;
    return layout_bind(sandbox, "/dev/null", "/proc/keys", MOUNT_DEVICES | MOUNT_COVERED);
}

/* Devices are read-only mounts: that stops chmod and touch on the host's nodes, not reading and writing. */
static int mount_kernel_files(struct sandbox *sandbox)
{
    for (size_t i = 0; i < COUNT(devices); i++) {
        if (mknod(devices[i] + 1, S_IFREG, 0) < 0)
            return fail(sandbox, REMEDY_HOST, "making %s", devices[i]);
        if (layout_bind(sandbox, devices[i], devices[i], MOUNT_DEVICES | MOUNT_COVERED) < 0)
            return -1;
    }
    if (layout_mount(sandbox, "devpts", "/dev/pts", "ptmxmode=666,mode=600,max=32",
                     MOUNT_WRITABLE | MOUNT_DEVICES | MOUNT_COVERED) < 0)
        return -1;
    /* Landlock lets mq_open through only by a rule on this file system, which a kernel may be built without. */
    if (mkdir("dev/mqueue", 0755) < 0)
        return fail(sandbox, REMEDY_HOST, "making /dev/mqueue");
    if (layout_mount(sandbox, "mqueue", "/dev/mqueue", NULL, MOUNT_WRITABLE) < 0 && sandbox->failure.errnum != ENODEV)
        return -1;
    return mount_proc(sandbox);
}

/*
 * Where an image has a link in its place, that leads to a folder that is writable or not by its own right. The
 * workspace is always a mount, so that it cannot be removed from under the processes that wait in it.
 */
static int mount_writable(struct sandbox *sandbox, const char *target, mode_t mode)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    char source[32];

    auto_fd int folder = space_open(sandbox, target, mode);
    if (strcmp(target, USUAL_WORK_DIR) != 0 &&
        (spec_has_writable_root(spec) || (folder < 0 && spec_has_image_root(spec))))
        return 0;
    if (folder < 0)
        return refuse(sandbox, FAILURE_INVALID, errno, REMEDY_IMAGE, "making %s", target);
    snprintf(source, sizeof source, "/proc/self/fd/%d", folder);
    return make_point(sandbox, target) < 0
               ? -1
               : layout_bind(sandbox, source, target, MOUNT_WRITABLE | space_traits(sandbox));
}

/* Anywhere but in its usual place it may lie in another folder, so `workspace` mounts it with those. */
static int prepare_work(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;

    if (*spec->workspace_at)
        return 0;
    if (sandbox->space.draft >= 0)
        return layout_attach(sandbox, sandbox->space.draft, USUAL_WORK_DIR, MOUNT_WRITABLE | MOUNT_HOST);
    return spec_workspace(spec) ? make_point(sandbox, USUAL_WORK_DIR) : mount_writable(sandbox, USUAL_WORK_DIR, 0755);
}

/* One file system behind all of them, so that one limit bounds their sum. Shared memory stays in memory. */
static int mount_scratch(struct sandbox *sandbox)
{
    if (mkdir(STAGING "/shm", 0) < 0 || chmod(STAGING "/shm", 01777) < 0)
        return fail(sandbox, REMEDY_HOST, "making " SCRATCH_VIEW);
    if (mount_writable(sandbox, "/tmp", 01777) < 0 || mount_writable(sandbox, "/var/tmp", 01777) < 0 ||
        layout_bind(sandbox, STAGING "/shm", SCRATCH_VIEW, MOUNT_WRITABLE) < 0 ||
        mount_writable(sandbox, sandbox->layout.home, 0755) < 0)
        return -1;
    return prepare_work(sandbox);
}

int skeleton_build(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    const struct folder *image = spec_folder(spec, FOLDER_IMAGE);
    auto_fd int system_tree = open(".", O_PATH | O_CLOEXEC); /* where the launcher was when it forked */

    if (space_mount(sandbox) < 0 || mount_root(sandbox) < 0 || furnish(sandbox) < 0 ||
        mount_kernel_files(sandbox) < 0 || mount_scratch(sandbox) < 0)
        return -1;
    if (spec->stored.is_job)
        return system_for_job(sandbox);
    if (spec_has_image_root(spec))
        return system_show_processors(sandbox);
    return image ? system_from_image(sandbox, sandbox->pins[image - spec->folders].fd)
                 : system_from_host(sandbox, system_tree);
}

int skeleton_seal(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

    if (chdir(NEW_ROOT) < 0 ||
        (!spec_has_writable_root(spec) && mount_setattr(AT_FDCWD, ".", 0, &read_only, sizeof read_only) < 0))
        return fail(sandbox, REMEDY_HOST, "making the root read-only");
    for (size_t i = 0; spec_has_image_root(spec) && i < COUNT(own_folders); i++)
        if (mount_setattr(AT_FDCWD, own_folders[i] + 1, 0, &read_only, sizeof read_only) < 0)
            return fail(sandbox, REMEDY_HOST, "making %s read-only", own_folders[i]);
    return 0;
}

/* The kernel gives a new one only while the old one is in sight. */
int skeleton_replace_proc(struct sandbox *sandbox)
{
    struct layout *layout = &sandbox->layout;
    uint32_t kept = 0;

    for (uint32_t i = 0; i < layout->count; i++)
        if (!path_below(layout_target(layout, &layout->mounts[i]), "/proc"))
            layout->mounts[kept++] = layout->mounts[i];
    layout->count = kept;
    if (chdir("/") < 0 || mount("/proc", CANARY_DIR, NULL, MS_BIND | MS_REC, NULL) < 0)
        return fail(sandbox, REMEDY_HOST, "setting /proc aside");
    if (umount2("/proc", MNT_DETACH) < 0)
        return fail(sandbox, REMEDY_HOST, "detaching the supervisor's /proc");
    if (mount_proc(sandbox) < 0)
        return -1;
    return umount2(CANARY_DIR, MNT_DETACH) < 0 ? fail(sandbox, REMEDY_HOST, "detaching the supervisor's /proc") : 0;
}

/*
 * Java 17 ignores its v1 memory limit unless cpu and cpuset are in the mount table too. Where the run has no cgroup of
 * its own, the daemon's is mounted and at once covered by an empty folder.
 */
int skeleton_show_cgroup(struct sandbox *sandbox)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;

    for (uint32_t i = 0; sandbox->layout.count > 0 && i < place->tree_count; i++) {
        const struct cgroup_tree *tree = &place->trees[i];
        char target[sizeof CGROUP_VIEW + CGROUP_NAME_BYTES];
        snprintf(target, sizeof target, CGROUP_VIEW "%s%s", *tree->name ? "/" : "", tree->name);
        if (mkdir(target + 1, 0755) < 0 && errno != EEXIST)
            return fail(sandbox, REMEDY_HOST, "making %s", target);
        if (layout_bind(sandbox, tree->path, target, MOUNT_COVERED) < 0 ||
            (!tree->owned && layout_bind(sandbox, &EMPTY_DIR[1], target, MOUNT_COVERED) < 0))
            return -1;
    }
    return 0;
}
