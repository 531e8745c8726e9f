#include "launcher/mounts/mount_table.h"

#include "launcher/mounts/guarded.h"
#include "launcher/sandbox/preopen.h"
#include "proto/kernel/mountinfo.h"

#define TABLE_MAX_BYTES (512 * KIB)
#define TABLE_MAX_MOUNTS 2048

/* The text, which the next call overwrites; NULL after a failure. */
static char *mount_table_read(struct sandbox *sandbox)
{
    static char text[TABLE_MAX_BYTES];

    if (preopened_read(MOUNT_TABLE, text, sizeof text) < 0) {
        fail(sandbox, "mount folders with fewer mounts beneath them", "reading the mount table");
        return NULL;
    }
    return text;
}

int mount_table_has_beneath(struct sandbox *sandbox, const char *path)
{
    struct mount_line line;

    char *rest = mount_table_read(sandbox);
    if (!rest)
        return -1;
    while (*rest) {
        if (mountinfo_next(&rest, &line) < 0)
            return mismatch(sandbox, "the mount table is malformed");
        const char *below = path_below(line.target, path);
        if (below && *below)
            return 1;
    }
    return 0;
}

static const struct planned_mount *find_planned(const struct layout *layout, uint32_t id)
{
    for (uint32_t i = 0; i < layout->count; i++)
        if (layout->mounts[i].id == id)
            return &layout->mounts[i];
    return NULL;
}

/* The nearest planned mount at or above this one. */
static const struct planned_mount *find_origin(const struct layout *layout, const struct mount_line *lines,
                                               size_t count, const struct mount_line *line)
{
    for (size_t steps = 0; line && steps < count; steps++) {
        const struct planned_mount *planned = find_planned(layout, line->id);
        if (planned)
            return planned;
        uint32_t parent = line->parent;
        line = NULL;
        for (size_t i = 0; !line && i < count; i++)
            if (lines[i].id == parent)
                line = &lines[i];
    }
    return NULL;
}

static bool shares_a_device(const struct guarded *guarded, dev_t device)
{
    for (uint32_t i = 0; i < guarded->count; i++)
        if (guarded->inodes[i].device == device)
            return true;
    return false;
}

/* A mount beneath a granted folder can be a second name for the daemon's own, or for the host's /proc or /sys. */
static int check_host_mount(struct sandbox *sandbox, const struct mount_line *line, bool writable)
{
    static const char *const kernel_types[] = {
        "proc",       "sysfs", "cgroup",   "cgroup2",  "debugfs",     "tracefs",
        "securityfs", "bpf",   "configfs", "efivarfs", "binfmt_misc", "mqueue"
    };
    const struct guarded *guarded = &sandbox->plan.guarded;
    struct stat seen;

    for (size_t i = 0; i < COUNT(kernel_types); i++)
        if (strcmp(line->type, kernel_types[i]) == 0 && (writable || i == 0))
            return refuse(sandbox, FAILURE_DENIED, 0, "unmount it, or mount a narrower folder",
                          "%s would be the host's %s file system", line->target, line->type);
    if (stat(line->target, &seen) == 0 ? is_guarded(guarded, guarded->count, &seen)
                                       : shares_a_device(guarded, line->device))
        return refuse_guarded(sandbox, line->target);
    return 0;
}

static bool has_shield(const struct mount_line *line, const struct planned_mount *origin)
{
    if (origin->traits & MOUNT_OVERLAY)
        return origin->id == line->id && strcmp(line->type, "overlay") == 0;
    return !(origin->traits & MOUNT_GROUPLESS) || list_has(line->options, "idmapped");
}

/* A job's view of them has an empty folder at the bottom. */
static bool has_layers(const struct stored *stored, const struct mount_line *line)
{
    const char *wanted = stored_lowerdir(stored), *seen = strstr(line->super_options, ",lowerdir=");

    if (strcmp(line->type, "overlay") != 0 || !seen)
        return false;
    seen += strlen(",lowerdir=");
    const char *rest = stored->is_job ? ":" BOTTOM "," : ",";
    return strncmp(seen, wanted, strlen(wanted)) == 0 && strncmp(seen + strlen(wanted), rest, strlen(rest)) == 0;
}

static int check_line(struct sandbox *sandbox, const struct mount_line *line, const struct planned_mount *origin)
{
    bool is_planned = origin && origin->id == line->id;

    if (!origin || (is_planned ? strcmp(line->target, layout_target(&sandbox->layout, origin)) != 0
                               : !(origin->traits & MOUNT_TREE)))
        return mismatch(sandbox, "the mount at %s is not in the plan", line->target);
    if (line->propagates)
        return mismatch(sandbox, "the mount at %s is shared with the host", line->target);
    if (!list_has(line->options, "nosuid") || !(origin->traits & MOUNT_DEVICES || list_has(line->options, "nodev")) ||
        !(origin->traits & MOUNT_WRITABLE || list_has(line->options, "ro")))
        return mismatch(sandbox, "the mount at %s has the flags %s", line->target, line->options);
    if (origin->traits & MOUNT_LAYERS && !has_layers(&sandbox->plan.spec.stored, line))
        return mismatch(sandbox, "the mount at %s does not have the image's layers", line->target);
    if (!has_shield(line, origin))
        return mismatch(sandbox, "the mount at %s does not keep the host's sockets and FIFOs out of reach",
                        line->target);
    return origin->traits & MOUNT_HOST ? check_host_mount(sandbox, line, origin->traits & MOUNT_WRITABLE) : 0;
}

int mount_table_check(struct sandbox *sandbox)
{
    static struct mount_line lines[TABLE_MAX_MOUNTS];
    size_t count = 0;
    size_t planned = 0;

    char *rest = mount_table_read(sandbox);
    if (!rest)
        return -1;
    while (*rest)
        if (count == COUNT(lines) || mountinfo_next(&rest, &lines[count++]) < 0)
            return mismatch(sandbox, "the mount table is malformed or has over %d mounts", TABLE_MAX_MOUNTS);
    for (size_t i = 0; i < count; i++) {
        const struct planned_mount *origin = find_origin(&sandbox->layout, lines, count, &lines[i]);
        if (check_line(sandbox, &lines[i], origin) < 0)
            return -1;
        planned += origin && origin->id == lines[i].id;
    }
    if (planned == 0 || planned != sandbox->layout.count)
        return mismatch(sandbox, "a planned mount is missing");
    return (int)count;
}

/* By path, since a session's supervisor has copies of the mounts. */
bool mount_table_has_guards(struct sandbox *sandbox)
{
    const struct layout *layout = &sandbox->layout;
    bool found[LAYOUT_MAX_MOUNTS] = { 0 };
    char *rest = mount_table_read(sandbox);
    struct mount_line line;

    while (rest && *rest && mountinfo_next(&rest, &line) == 0)
        for (uint32_t i = 0; i < layout->count; i++)
            found[i] |= strcmp(line.target, layout_target(layout, &layout->mounts[i])) == 0;
    for (uint32_t i = 0; i < layout->count; i++)
        if (!found[i] && layout->mounts[i].traits & (MOUNT_HIDES | MOUNT_PROTECTS))
            return false;
    return true;
}
