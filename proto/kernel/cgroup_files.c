#include "proto/kernel/cgroup_files.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#define THAWED "../../" DAEMON_CGROUP "/cgroup.procs" /* from a session's cgroup */

static const struct {
    enum cgroup_role role;
    const char *files[2]; /* on v1, on v2 */
} knobs[KNOB_COUNT] = {
    [KNOB_MEMORY] = { CGROUP_MEMORY, { "memory.limit_in_bytes", "memory.max" } },
    [KNOB_SWAP] = { CGROUP_MEMORY, { "memory.memsw.limit_in_bytes", "memory.swap.max" } },
    /* v2 counts socket buffers as memory; v1 only if asked, and apart from the rest. */
    [KNOB_SOCKETS] = { CGROUP_MEMORY, { "memory.kmem.tcp.limit_in_bytes", NULL } },
    [KNOB_PIDS] = { CGROUP_PIDS, { "pids.max", "pids.max" } },
};

const char *cgroup_knob_file(const struct cgroup_place *place, enum cgroup_knob knob, enum cgroup_role *role)
{
    *role = knobs[knob].role;
    return knobs[knob].files[place->version == 2];
}

/* The measurement says what follows from that. */
bool cgroup_knob_may_be_absent(enum cgroup_knob knob)
{
    return knob == KNOB_SWAP || knob == KNOB_SOCKETS;
}

/* `tasks` avoids the lock of cgroup.procs, which waits for a grace period. So does v2's clone3. */
const char *cgroup_entry_file(const struct cgroup_place *place)
{
    return place->version == 2 ? "cgroup.procs" : "tasks";
}

static int failed(char step[CGROUP_STEP_BYTES], const char *doing, const char *what)
{
    int cause = errno;

    (void)snprintf(step, CGROUP_STEP_BYTES, "%s %s", doing, what);
    errno = cause;
    return -1;
}

static int listen_for_oom(int folder, int state, int *events)
{
    char text[32];

    *events = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    snprintf(text, sizeof text, "%d %d", *events, state);
    return *events < 0 || state < 0 ? -1 : kernel_file_write(folder, "cgroup.event_control", text);
}

/* The sandbox's cgroup in each hierarchy, while its files are opened. */
struct folders {
    const struct cgroup_place *place;
    int of[CGROUP_ROLE_COUNT];
};

static void folders_close(struct folders *folders)
{
    for (size_t i = 0; i < COUNT(folders->of); i++)
        fd_drop(&folders->of[i]);
}

static int open_in(const struct folders *folders, enum cgroup_role role, const char *file, int flags)
{
    return kernel_file_open(cgroup_folder_for(folders->place, folders->of, role), file, flags);
}

/*
 * v1 tells a cgroup when it or any above it runs out of memory, so what the parent is not told was the sandbox's own.
 * For a command, the session's limit counts as its own.
 */
static int listen_for_ooms(const struct folders *folders, enum sandbox_kind kind, struct cgroup_files *files)
{
    int *events = files->oom_events;
    auto_fd int parent = open_in(folders, CGROUP_MEMORY, kind == KIND_COMMAND ? "../.." : "..", O_PATH);
    auto_fd int state = parent < 0 ? -1 : openat(parent, "memory.oom_control", O_RDONLY | O_CLOEXEC);

    /* A real-time kernel has no such events, and every kill is then put down to the run's limit. */
    if (listen_for_oom(parent, state, &events[OOM_PARENT]) < 0 ||
        listen_for_oom(cgroup_folder_for(folders->place, folders->of, CGROUP_MEMORY), files->figures[FIGURE_OOM_KILLS],
                       &events[OOM_OWN]) < 0)
        return errno == EOPNOTSUPP ? 0 : -1;
    /* An event that only one of the two has heard would tip the comparison for good, so both start again from zero. */
    for (bool heard = true; heard;) {
        eventfd_t count;
        heard = eventfd_read(events[OOM_PARENT], &count) == 0;
        heard |= eventfd_read(events[OOM_OWN], &count) == 0;
    }
    return 0;
}

static int make(struct folders *folders, uint32_t index, enum sandbox_kind kind, int *entry)
{
    const struct cgroup_tree *tree = &folders->place->trees[index];
    bool v2 = folders->place->version == 2;

    int folder = folders->of[index] =
        tree->owned && mkdir(tree->path, 0755) < 0 ? -1 : open(tree->path, O_PATH | O_CLOEXEC);
    if (folder < 0 ||
        (v2 && kind == KIND_COMMAND && kernel_file_write(folder, "../cgroup.subtree_control", "+memory +pids") < 0) ||
        (v2 && kind != KIND_SESSION && kernel_file_write(folder, "memory.oom.group", "1") < 0))
        return -1;
    *entry = v2 && kind != KIND_COMMAND ? fcntl(folder, F_DUPFD_CLOEXEC, 0)
                                        : openat(folder, cgroup_entry_file(folders->place), O_WRONLY | O_CLOEXEC);
    return *entry;
}

static int open_for_command(const struct folders *folders, struct cgroup_files *files)
{
    bool v2 = folders->place->version == 2;

    if ((files->switches.stop = open_in(folders, CGROUP_PIDS, v2 ? "cgroup.kill" : "pids.max", O_WRONLY)) < 0)
        return -1;
    if (v2)
        return files->oom_events[OOM_OWN] = open_in(folders, CGROUP_PIDS, "../memory.events", O_RDONLY);
    bool is_own = cgroup_tree_for(folders->place, CGROUP_FREEZER)->owned;
    return files->switches.thaw = open_in(folders, CGROUP_FREEZER, is_own ? "../" THAWED : THAWED, O_WRONLY);
}

int cgroup_files_create(const struct cgroup_place *place, enum sandbox_kind kind, struct cgroup_files *files,
                        char step[CGROUP_STEP_BYTES])
{
    __attribute__((cleanup(folders_close))) struct folders folders = { place };
    enum cgroup_role role;

    memset(folders.of, -1, sizeof folders.of);
    for (uint32_t i = 0; i < place->tree_count; i++)
        if ((place->trees[i].owned || place->trees[i].shared) && make(&folders, i, kind, &files->entries[i]) < 0)
            return failed(step, "making", place->trees[i].path);
    for (int i = 0; i < KNOB_COUNT; i++) {
        const char *file = cgroup_knob_file(place, i, &role);
        if (file && (files->knobs[i] = open_in(&folders, role, file, O_WRONLY)) < 0 &&
            !(cgroup_knob_may_be_absent(i) && errno == ENOENT))
            return failed(step, "opening", file);
    }
    for (int i = 0; i < FIGURE_COUNT; i++) {
        const char *file = cgroup_figure_file(place, i, &role);
        if (i != FIGURE_MEMORY_BYTES && (files->figures[i] = open_in(&folders, role, file, O_RDONLY)) < 0)
            return failed(step, "opening", "the cgroup's usage figures");
    }
    if (kind == KIND_COMMAND && open_for_command(&folders, files) < 0)
        return failed(step, "opening", "the files that end a command");
    if (place->version == 1 && listen_for_ooms(&folders, kind, files) < 0)
        return failed(step, "listening for", "the cgroup's memory events");
    return 0;
}
