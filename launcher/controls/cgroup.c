/* The workload's cgroup. The supervisor stays outside it, so that filling it can neither kill nor starve it. */
#include "launcher/controls/control.h"

#include "launcher/mounts/skeleton.h"
#include "proto/kernel/kernel_file.h"
#include "proto/messages/session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#define REMEDY "start the daemon in a cgroup that is delegated to it (systemd: Delegate=yes), or with --no-cgroup"

static const char *const knob_keys[KNOB_COUNT] = { "memory_bytes", "swap_bytes", "socket_bytes", "processes" };

/* v1 bounds memory and swap together, v2 swap alone. */
static uint64_t knob_value(const struct sandbox *sandbox, const struct limits *limits, enum cgroup_knob knob)
{
    uint64_t page = (uint64_t)getpagesize();
    if (knob == KNOB_PIDS)
        return limits->of[LIMIT_PROCESSES];
    if (knob == KNOB_SWAP && sandbox->plan.cgroup.version == 2)
        return 0;
    return limits->of[LIMIT_MEMORY_BYTES] / page * page;
}

/* A session's init must be in the session's cgroup to see it as its root, and outside it to outlast its limits. */
static int open_exits(struct sandbox *sandbox)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;

    for (uint32_t i = 0; i < place->tree_count; i++) {
        if (!place->trees[i].owned)
            continue;
        auto_fd int home = cgroup_open(&place->trees[i], "../..", O_PATH);
        bool made = mkdirat(home, DAEMON_CGROUP, 0755) == 0 || errno == EEXIST;
        auto_fd int daemon = made ? openat(home, DAEMON_CGROUP, O_PATH | O_CLOEXEC) : -1;
        if (daemon < 0 ||
            (sandbox->cgroup_exits[i] = openat(daemon, cgroup_entry_file(place), O_WRONLY | O_CLOEXEC)) < 0)
            return fail(sandbox, REMEDY, "opening the daemon's cgroup beside %s", place->trees[i].path);
    }
    return 0;
}

static int create(struct sandbox *sandbox)
{
    char step[CGROUP_STEP_BYTES];

    if (sandbox->plan.cgroup.version == 0)
        return 0;
    if (cgroup_files_create(&sandbox->plan.cgroup, sandbox->kind, &sandbox->cgroup, step) < 0)
        return fail(sandbox, REMEDY, "%s", step);
    return sandbox->kind == KIND_SESSION ? open_exits(sandbox) : 0;
}

static int close_entries(struct sandbox *sandbox)
{
    fds_close(sandbox->cgroup.entries, sizeof sandbox->cgroup.entries);
    return 0;
}

/* Root opened these, so whoever holds them can raise the limits. */
static int close_all(struct sandbox *sandbox)
{
    fds_close(&sandbox->cgroup, sizeof sandbox->cgroup);
    fds_close(sandbox->cgroup_exits, sizeof sandbox->cgroup_exits);
    return 0;
}

/* It begins with pids, where a process is looked for that has to be killed though it is frozen. */
static int move(struct sandbox *sandbox)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;

    for (uint32_t step = 0; step < place->tree_count; step++) {
        size_t i = ((size_t)(cgroup_tree_for(place, CGROUP_PIDS) - place->trees) + step) % place->tree_count;
        if (sandbox->cgroup.entries[i] >= 0 && write(sandbox->cgroup.entries[i], "0", 1) < 0)
            return fail(sandbox, REMEDY, "moving to a cgroup at %s", place->trees[i].path);
    }
    return close_entries(sandbox);
}

/* On v2 it was forked into it. */
static int join(struct sandbox *sandbox)
{
    return sandbox->plan.cgroup.version == 1 ? move(sandbox) : close_entries(sandbox);
}

static int limit(struct sandbox *sandbox)
{
    for (int i = 0; i < KNOB_COUNT; i++) {
        char text[24];
        auto_fd int knob = fd_release(&sandbox->cgroup.knobs[i]);
        int length = snprintf(text, sizeof text, "%" PRIu64, knob_value(sandbox, &sandbox->limits, i));
        if (knob >= 0 && write(knob, text, (size_t)length) < 0)
            return fail(sandbox, REMEDY, "setting the cgroup's %s", knob_keys[i]);
    }
    return 0;
}

/* The view is of the sandbox's cgroup, and a command's lies inside its session's. */
static char *view_path(const struct sandbox *sandbox, const struct cgroup_tree *tree, const char *above,
                       const char *file, char out[PREOPEN_PATH_BYTES])
{
    char own[CGROUP_NAME_BYTES] = "";

    if (sandbox->kind == KIND_COMMAND)
        snprintf(own, sizeof own, COMMAND_CGROUP_FORMAT "/", sandbox->serial);
    snprintf(out, PREOPEN_PATH_BYTES, CGROUP_VIEW "/%s/%s%s%s", tree ? tree->name : "", own, above, file);
    return out;
}

/* NULL if there is no such knob. */
static char *knob_path(const struct sandbox *sandbox, enum cgroup_knob knob, const char *above,
                       char out[PREOPEN_PATH_BYTES])
{
    enum cgroup_role role;
    const char *file = cgroup_knob_file(&sandbox->plan.cgroup, knob, &role);

    return file ? view_path(sandbox, cgroup_tree_for(&sandbox->plan.cgroup, role), above, file, out) : NULL;
}

/* The monitor sees that a command is in its session's others. */
static bool is_own(const struct sandbox *sandbox, const struct cgroup_tree *tree)
{
    return tree->owned && (sandbox->kind != KIND_COMMAND || cgroup_tree_tells_commands_apart(tree));
}

static char *members_path(const struct sandbox *sandbox, const struct cgroup_tree *tree, char out[PREOPEN_PATH_BYTES])
{
    return view_path(sandbox, tree, "", cgroup_entry_file(&sandbox->plan.cgroup), out);
}

static int measure_knob(struct sandbox *sandbox, enum cgroup_knob knob)
{
    char path[PREOPEN_PATH_BYTES];
    uint64_t value;
    struct sysinfo host;

    if (!knob_path(sandbox, knob, "", path))
        return 0;
    if (preopened_number(path, &value) < 0) {
        if (errno == EBADMSG) /* it says "max" */
            return mismatch(sandbox, "%s is no limit, not what was asked for", path);
        if (!cgroup_knob_may_be_absent(knob) || errno != ENOENT)
            return fail(sandbox, REMEDY, "reading back %s", path);
        /* The file is deprecated. Without it, only the host's net.ipv4.tcp_mem and udp_mem bound the buffers. */
        if (knob == KNOB_SOCKETS)
            return note_flag(sandbox, "sockets_limited", false);
        if (sysinfo(&host) < 0 || host.totalswap > 0)
            return refuse(sandbox, FAILURE_ENFORCEMENT, 0, "boot with swapaccount=1, or turn swap off",
                          "this host has swap, and its cgroups cannot limit it");
    } else if (value != knob_value(sandbox, &sandbox->limits, knob)) {
        return mismatch(sandbox, "%s is %" PRIu64 ", not what was asked for", path, value);
    }
    return note_number(sandbox, knob_keys[knob], knob == KNOB_SWAP ? 0 : value);
}

static int measure_session(struct sandbox *sandbox, enum cgroup_knob knob, const char *key)
{
    char path[PREOPEN_PATH_BYTES];
    uint64_t value;

    if (preopened_number(knob_path(sandbox, knob, "../", path), &value) < 0)
        return fail(sandbox, REMEDY, "reading back %s", path);
    if (value != knob_value(sandbox, &sandbox->session_limits, knob))
        return mismatch(sandbox, "the session's %s is %" PRIu64 ", not what it was opened with", knob_keys[knob],
                        value);
    return note_number(sandbox, key, value);
}

/* The process must be a member of the very cgroups whose limits were read. */
static int measure_membership(struct sandbox *sandbox)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;

    for (uint32_t i = 0; i < place->tree_count; i++) {
        char path[PREOPEN_PATH_BYTES];
        char members[64];
        char *end = NULL;
        if (!is_own(sandbox, &place->trees[i]))
            continue;
        if (preopened_read(members_path(sandbox, &place->trees[i], path), members, sizeof members) < 0)
            return fail(sandbox, REMEDY, "reading back %s", path);
        if (strtol(members, &end, 10) != getpid() || strcmp(end, "\n") != 0)
            return mismatch(sandbox, "the workload is not the one member of %s", path);
    }
    return 0;
}

static int measure(struct sandbox *sandbox)
{
    uint32_t version = sandbox->plan.cgroup.version;

    note_flag(sandbox, "enabled", version != 0);
    if (version == 0)
        return 0;
    note_number(sandbox, "version", version);
    for (int i = 0; i < KNOB_COUNT; i++)
        if (measure_knob(sandbox, i) < 0)
            return -1;
    if (sandbox->kind == KIND_COMMAND && (measure_session(sandbox, KNOB_MEMORY, "session_memory_bytes") < 0 ||
                                          measure_session(sandbox, KNOB_PIDS, "session_processes") < 0))
        return -1;
    return measure_membership(sandbox);
}

/* Runtimes size their heaps by what they find here. */
static int show(struct sandbox *sandbox)
{
    close_entries(sandbox);
    return skeleton_show_cgroup(sandbox);
}

static void preopen_files(const struct sandbox *sandbox)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;
    char path[PREOPEN_PATH_BYTES];

    for (int i = 0; place->version != 0 && i < KNOB_COUNT; i++)
        if (knob_path(sandbox, i, "", path))
            preopen(path);
    for (uint32_t i = 0; i < place->tree_count; i++)
        if (is_own(sandbox, &place->trees[i]))
            preopen(members_path(sandbox, &place->trees[i], path));
    if (sandbox->kind == KIND_COMMAND) {
        preopen(knob_path(sandbox, KNOB_MEMORY, "../", path));
        preopen(knob_path(sandbox, KNOB_PIDS, "../", path));
    }
}

const struct control control_cgroup = {
    .id = CONTROL_CGROUP,
    .apply = { [STAGE_HOST] = create,
               [STAGE_DROP] = close_all,
               [STAGE_BUILD] = show,
               [STAGE_ENTER] = join,
               [STAGE_LIMIT] = limit,
               [STAGE_LEAVE] = move,
               [STAGE_JOIN] = move },
    .preopen_files = preopen_files,
    .measure = { [PROCESS_WORKLOAD] = measure },
};
