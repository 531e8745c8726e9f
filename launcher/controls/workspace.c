/* Host folders: pinned where they were checked, mounted from the pin, and then seen to be what was pinned. */
#include "launcher/controls/control.h"

#include "launcher/guards/guards.h"
#include "launcher/mounts/mount.h"
#include "launcher/mounts/overlay.h"
#include "launcher/mounts/pin.h"
#include "launcher/mounts/shield.h"
#include "launcher/mounts/space.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

static int pin_folders(struct sandbox *sandbox)
{
    if (pins_open(sandbox) < 0)
        return -1;
    sandbox->control = spec_folder(&sandbox->plan.spec, FOLDER_OVERLAY) ? CONTROL_WORKSPACE : CONTROL_ROOT;
    return space_prepare(sandbox);
}

static int attach_folder(struct sandbox *sandbox, const struct folder *folder, struct pin *pin)
{
    if (folder->use == FOLDER_IMAGE) /* `root` has built the system from that one */
        return 0;
    if (folder->use == FOLDER_OVERLAY)
        return overlay_mount(sandbox, pin);
    if (shield_stack(sandbox, pin) < 0)
        return -1;
    return layout_attach(sandbox, pin->fd, folder->target,
                         MOUNT_HOST | MOUNT_TREE | pin->shield | (folder->use == FOLDER_WRITE ? MOUNT_WRITABLE : 0));
}

static int attach_scratch(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;

    auto_fd int folder = space_open(sandbox, spec->workspace_at, 0755);
    if (folder < 0)
        return refuse(sandbox, FAILURE_INVALID, errno, "choose a place for the workspace with no symlink in it",
                      "making %s", spec->workspace_at);
    return layout_attach_copy(sandbox, folder, spec->workspace_at, MOUNT_WRITABLE | space_traits(sandbox));
}

/* The last of them, since a mount may cover another. */
static struct planned_mount *mount_at(struct layout *layout, const char *target)
{
    for (uint32_t i = layout->count; i-- > 0;)
        if (strcmp(layout_target(layout, &layout->mounts[i]), target) == 0)
            return &layout->mounts[i];
    return NULL;
}

/* It is scratch space or an overlay, so the files land on no host folder. */
static int seal_work(struct sandbox *sandbox)
{
    const char *path = spec_work_dir(&sandbox->plan.spec);
    struct planned_mount *planned = mount_at(&sandbox->layout, path);
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    auto_fd int top = open(NEW_ROOT, O_PATH | O_CLOEXEC);
    auto_fd int work = open_unlinked(top, path + 1, O_DIRECTORY);

    if (!planned || !(planned->traits & MOUNT_WRITABLE))
        return mismatch(sandbox, "the workspace cannot take files");
    if (work < 0 || (sandbox->hatch = copy_mount(work, "", MOUNT_WRITABLE)) < 0 ||
        mount_setattr(work, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0)
        return fail(sandbox, REMEDY_HOST, "making %s read-only", path);
    planned->traits ^= MOUNT_WRITABLE | MOUNT_SEALED;
    return 0;
}

/* In order of their targets, so that none covers another. Scratch space that was moved takes its turn with them. */
static int attach(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    bool moves_scratch = *spec->workspace_at && !spec_workspace(spec);
    uint32_t i = 0;

    for (; i < spec->folder_count && strcmp(spec->folders[i].target, spec_work_dir(spec)) < 0; i++)
        if (attach_folder(sandbox, &spec->folders[i], &sandbox->pins[i]) < 0)
            return -1;
    if (moves_scratch && attach_scratch(sandbox) < 0)
        return -1;
    for (; i < spec->folder_count; i++)
        if (attach_folder(sandbox, &spec->folders[i], &sandbox->pins[i]) < 0)
            return -1;
    if (guards_apply(sandbox) < 0)
        return -1;
    return spec->work_is_sealed ? seal_work(sandbox) : 0;
}

/* A pin is a working openat base on the host's own mount, which no later control could take away. */
static int unpin(struct sandbox *sandbox)
{
    pins_close(sandbox);
    space_close(sandbox);
    if (sandbox->process == PROCESS_SUPERVISOR)
        return 0;
    overlay_close_layers(sandbox);
    fd_drop(&sandbox->sweeper);
    fd_drop(&sandbox->sweeper_channel);
    return 0;
}

/* A sandbox may wait long for its task. Only the launcher can still see whether the folders are the ones named. */
static int confirm(struct sandbox *sandbox)
{
    return pins_confirm(sandbox, sandbox->built_ahead);
}

static int measure_closed(struct sandbox *sandbox)
{
    struct stat unused;

    for (uint32_t i = 0; i < sandbox->plan.spec.folder_count; i++)
        if (fstat(sandbox->pins[i].number, &unused) == 0 || errno != EBADF)
            return mismatch(sandbox, "the pin of %s is still open", sandbox->plan.spec.folders[i].target);
    return 0;
}

static int measure_supervisor(struct sandbox *sandbox)
{
    const struct folder *overlay = spec_folder(&sandbox->plan.spec, FOLDER_OVERLAY);
    struct stat lower;

    if (overlay && (fstat(sandbox->overlay_lower, &lower) < 0 ||
                    !pin_is(&sandbox->pins[overlay - sandbox->plan.spec.folders], &lower)))
        return mismatch(sandbox, "the folder beneath the overlay is not the one that was pinned");
    if (sandbox->plan.spec.path_rules_bytes > 0) {
        note_number(sandbox, "placeholders", sandbox->placeholders);
        note_number(sandbox, "unmatched_bits", sandbox->unmatched_rules);
    }
    return measure_closed(sandbox);
}

/* Of a folder's mount, as the supervisor made it. */
static unsigned traits_at(struct layout *layout, const char *target)
{
    const struct planned_mount *mount = mount_at(layout, target);

    return mount ? mount->traits : 0;
}

static int measure_mounted(struct sandbox *sandbox, const struct folder *folder, const struct pin *pin)
{
    struct stat seen;
    struct statfs mount;
    long wanted = ST_NOSUID | ST_NODEV | (folder->use == FOLDER_READ ? ST_RDONLY : 0);

    if (stat(folder->target, &seen) < 0 || statfs(folder->target, &mount) < 0)
        return fail(sandbox, REMEDY_HOST, "looking at %s", folder->target);
    if (traits_at(&sandbox->layout, folder->target) & MOUNT_OVERLAY ? mount.f_type != OVERLAYFS_SUPER_MAGIC
                                                                    : !pin_is(pin, &seen))
        return mismatch(sandbox, "%s is not the folder that was pinned", folder->target);
    if ((mount.f_flags & wanted) != wanted)
        return mismatch(sandbox, "%s is not mounted with the flags asked for", folder->target);
    if (folder == spec_workspace(&sandbox->plan.spec)) {
        note_text(sandbox, "mode", mount.f_flags & ST_RDONLY ? "ro" : folder->use == FOLDER_OVERLAY ? "overlay" : "rw");
        note_number(sandbox, "device", pin->inode.device);
        note_number(sandbox, "inode", pin->inode.number);
        note_number(sandbox, "owner_uid", pin->owner);
    }
    return 0;
}

/* The mount table shows that there is a mapping, but not which. Ours has no group unless it has that of the top. */
static int measure_shields(struct sandbox *sandbox)
{
    const struct layout *layout = &sandbox->layout;

    for (const struct planned_mount *mount = layout->mounts; mount < layout->mounts + layout->count; mount++) {
        const char *target = layout_target(layout, mount);
        struct statx top;
        /* A folder of the scope may cover one of the image. */
        if (!(mount->traits & (MOUNT_GROUPLESS | MOUNT_FILE)) ||
            statx(AT_FDCWD, target, 0, STATX_TYPE | STATX_GID | STATX_MNT_ID, &top) < 0 || top.stx_mnt_id != mount->id)
            continue;
        if (mount->traits & MOUNT_FILE ? !S_ISREG(top.stx_mode) : top.stx_gid == spec_id(&sandbox->plan.spec))
            return mismatch(sandbox, "%s does not keep the host's sockets and FIFOs out of reach", target);
    }
    return 0;
}

static int measure_start(struct sandbox *sandbox)
{
    const char *path = spec_work_dir(&sandbox->plan.spec);
    struct stat here;
    struct stat there;

    if (stat(".", &here) < 0 || stat(path, &there) < 0 || here.st_dev != there.st_dev || here.st_ino != there.st_ino)
        return mismatch(sandbox, "the %s is not in %s", process_names[sandbox->process], path);
    return 0;
}

static int measure_sealed(struct sandbox *sandbox)
{
    struct statfs mount;

    if (statfs(".", &mount) < 0 || !(mount.f_flags & ST_RDONLY))
        return mismatch(sandbox, "the workspace is not read-only");
    return note_text(sandbox, "mode", "ro");
}

/* `root` has checked the flags of every submount. */
static int measure_workload(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    uint32_t symlinked = 0, writable = 0, writable_as_root = 0, stacked = 0, unshielded = 0;

    for (uint32_t i = 0; i < spec->folder_count; i++) {
        const struct folder *folder = &spec->folders[i];
        if (folder->use != FOLDER_IMAGE && measure_mounted(sandbox, folder, &sandbox->pins[i]) < 0)
            return -1;
        bool is_stacked = traits_at(&sandbox->layout, folder->target) & MOUNT_OVERLAY;
        if (folder->use == FOLDER_READ && sandbox->pins[i].wants_overlay)
            ++*(is_stacked ? &stacked : &unshielded);
        symlinked += sandbox->pins[i].symlinked;
        writable += folder->use == FOLDER_WRITE;
        writable_as_root += folder->use == FOLDER_WRITE && sandbox->pins[i].owner == 0;
    }
    if (measure_shields(sandbox) < 0 || guards_measure(sandbox) < 0 || measure_closed(sandbox) < 0 ||
        (*spec->workspace_at && measure_start(sandbox) < 0) || (spec->work_is_sealed && measure_sealed(sandbox) < 0))
        return -1;
    note_number(sandbox, "folders", spec->folder_count);
    note_number(sandbox, "symlinked", symlinked);
    if (stacked > 0)
        note_number(sandbox, "shielded_by_overlay", stacked);
    if (unshielded > 0)
        note_number(sandbox, "unshielded", unshielded);
    if (writable > 0) {
        note_number(sandbox, "writable", writable);
        note_number(sandbox, "writable_as_root", writable_as_root);
    }
    return note_number(sandbox, "pins_open", 0);
}

const struct control control_workspace = {
    .id = CONTROL_WORKSPACE,
    .apply = { [STAGE_HOST] = pin_folders,
               [STAGE_DROP] = unpin,
               [STAGE_INIT] = pins_reopen,
               [STAGE_BUILD] = attach,
               [STAGE_SEAL] = unpin,
               [STAGE_ENTER] = unpin,
               [STAGE_CONFIRM] = confirm },
    .measure = { [PROCESS_SUPERVISOR] = measure_supervisor, [PROCESS_WORKLOAD] = measure_workload },
};
