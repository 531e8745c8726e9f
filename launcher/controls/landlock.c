/*
 * A second, independent bound on the workload's files and, in mode `ports`, the only one on its TCP ports. The launcher
 * gets no file and no port, and the supervisor may read only what it reports on.
 */
#include "launcher/controls/control.h"

#include "launcher/mounts/mount.h"
#include "proto/kernel/landlock.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define READ (FS(READ_FILE) | FS(READ_DIR) | FS(EXECUTE))
#define USE_FILES (FS(READ_FILE) | FS(WRITE_FILE) | FS_TRUNCATE)
#define WRITE                                                                                                          \
    (READ | USE_FILES | FS(REMOVE_DIR) | FS(REMOVE_FILE) | FS(MAKE_DIR) | FS(MAKE_REG) | FS(MAKE_SOCK) |               \
     FS(MAKE_FIFO) | FS(MAKE_SYM) | FS(REFER))

static int require_abi(struct sandbox *sandbox)
{
    int abi = landlock_abi();
    if (abi < 0)
        return fail(sandbox, "use Linux 6.7 or later, with landlock in the kernel's lsm= list", "asking for Landlock");
    if (abi < ABI_NEEDED)
        return refuse(sandbox, FAILURE_ENFORCEMENT, 0, "use Linux 6.7 or later",
                      "this kernel has Landlock ABI %d, and %d is needed", abi, ABI_NEEDED);
    return 0;
}

/* RESOLVE_UNIX is handled and granted nowhere: the workload's own sockets need no rule, and the host's get none. */
static struct ruleset handled(const struct sandbox *sandbox)
{
    int abi = landlock_abi();
    bool is_workload = sandbox->process == PROCESS_WORKLOAD;

    /* Scoped signals would keep launcher and supervisor from killing their children, who are in other domains. */
    return (struct ruleset){
        .files =
            (FS_IOCTL_DEV - 1) | (abi >= ABI_IOCTL ? FS_IOCTL_DEV : 0) | (abi >= ABI_UNIX_PATHS ? FS_RESOLVE_UNIX : 0),
        .network = !is_workload || sandbox->plan.spec.network == NETWORK_PORTS ? NET_BIND_TCP | NET_CONNECT_TCP : 0,
        .scopes = is_workload && abi >= ABI_SCOPES ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
}

static int make_ruleset(struct sandbox *sandbox, struct ruleset rights)
{
    sandbox->ruleset = (int)syscall(SYS_landlock_create_ruleset, &rights, sizeof rights, 0);
    return sandbox->ruleset < 0 ? fail(sandbox, REMEDY_HOST, "making the ruleset") : 0;
}

static int enter_ruleset(struct sandbox *sandbox)
{
    auto_fd int ruleset = fd_release(&sandbox->ruleset);

    if (landlock_enter(ruleset) == 0)
        return 0;
    /* This comes before any measurement, so it is the first to find that control missing. */
    if (errno == EPERM && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0)
        sandbox->control = CONTROL_NO_NEW_PRIVS;
    return fail(sandbox, REMEDY_HOST, "entering the Landlock ruleset");
}

static int allow_folder(struct sandbox *sandbox, int folder, const char *name, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = { .allowed_access = rights, .parent_fd = folder };

    if (folder < 0 || syscall(SYS_landlock_add_rule, sandbox->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return fail(sandbox, REMEDY_HOST, "adding the rule for %s", name);
    return 0;
}

/* A path that is not there gets no rule, which only denies more. */
static int allow_path(struct sandbox *sandbox, const char *path, uint64_t rights)
{
    auto_fd int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return folder < 0 && (errno == ENOENT || errno == ENOTDIR) ? 0 : allow_folder(sandbox, folder, path, rights);
}

/* What a scope mounts may be one file, which takes only the rights that files have. */
static int allow_host_path(struct sandbox *sandbox, const char *path, uint64_t rights)
{
    auto_fd int place = open_unlinked(AT_FDCWD, path, 0);
    struct stat seen;

    if (place < 0 || fstat(place, &seen) < 0)
        return 0;
    rights &= S_ISDIR(seen.st_mode) ? UINT64_MAX : USE_FILES | FS(EXECUTE);
    return rights ? allow_folder(sandbox, place, path, rights) : 0;
}

static int allow_paths(struct sandbox *sandbox, uint64_t known)
{
    static const struct {
        const char *path;
        uint64_t rights;
    } fixed[] = {
        { "/", FS(READ_DIR) },
        { "/etc", READ },
        { "/sys", FS(READ_FILE) },
        { "/proc", USE_FILES },
        { "/dev", USE_FILES | FS_IOCTL_DEV },
    };

    for (size_t i = 0; i < COUNT(fixed); i++)
        if (allow_path(sandbox, fixed[i].path, fixed[i].rights & known) < 0)
            return -1;
    /* A layer records a deletion as a device that is none. */
    if (sandbox->plan.spec.stored.draft != 0 && allow_path(sandbox, USUAL_WORK_DIR, FS(MAKE_CHAR)) < 0)
        return -1;
    for (uint32_t i = 0; i < sandbox->layout.count; i++) {
        const struct planned_mount *mount = &sandbox->layout.mounts[i];
        const char *target = layout_target(&sandbox->layout, mount);
        uint64_t rights = mount->traits & (MOUNT_WRITABLE | MOUNT_SEALED) ? WRITE : READ;
        /* A job's limits are wider than any grant's, so no other program may be one. */
        if (sandbox->plan.spec.stored.is_job && strcmp(target, JOB_PROGRAM) != 0)
            rights &= ~(uint64_t)FS(EXECUTE);
        if (!(mount->traits & MOUNT_COVERED) &&
            (mount->traits & MOUNT_HOST ? allow_host_path : allow_path)(sandbox, target, rights) < 0)
            return -1;
    }
    return 0;
}

static int allow_ports(struct sandbox *sandbox, const struct port_list *list, uint64_t right)
{
    for (uint32_t i = 0; i < list->count; i++) {
        uint64_t rule[2] = { right, list->ports[i] };
        if (syscall(SYS_landlock_add_rule, sandbox->ruleset, RULE_NET_PORT, rule, 0) < 0)
            return fail(sandbox, REMEDY_HOST, "adding the rule for port %u", list->ports[i]);
    }
    return 0;
}

static int confine_workload(struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    struct ruleset rights = handled(sandbox);

    if (make_ruleset(sandbox, rights) < 0 || allow_paths(sandbox, rights.files) < 0 ||
        allow_ports(sandbox, &spec->connect, NET_CONNECT_TCP) < 0 ||
        allow_ports(sandbox, &spec->bind, NET_BIND_TCP) < 0)
        return -1;
    /* The init is the launcher's program, to which no path in the sandbox leads. */
    if (sandbox->kind == KIND_SESSION &&
        allow_folder(sandbox, FD_PROGRAM, "the session's init", FS(READ_FILE) | FS(EXECUTE)) < 0)
        return -1;
    return enter_ruleset(sandbox);
}

/* It finds its host folders again with O_PATH, which needs no rule. */
static int confine_launcher(struct sandbox *sandbox)
{
    return make_ruleset(sandbox, handled(sandbox)) < 0 ? -1 : enter_ruleset(sandbox);
}

/* The supervisor enters these rules only when it has sized the scratch space, because Landlock forbids a remount. */
static int prepare_supervisor(struct sandbox *sandbox)
{
    const char *const listed[] = { SCRATCH_DIRS, sandbox->layout.home };
    const int snapshotted[] = { sandbox->space.written, sandbox->space.merged, sandbox->space.lower };
    const struct sandbox_spec *spec = &sandbox->plan.spec;
    const uint64_t reading = FS(READ_FILE) | FS(READ_DIR);

    if (make_ruleset(sandbox, handled(sandbox)) < 0 || allow_host_path(sandbox, spec_work_dir(spec), reading) < 0 ||
        allow_path(sandbox, "/proc", reading) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(listed); i++)
        if (allow_host_path(sandbox, listed[i], FS(READ_DIR)) < 0)
            return -1;
    for (size_t i = 0; i < COUNT(snapshotted); i++)
        if (snapshotted[i] >= 0 && allow_folder(sandbox, snapshotted[i], "the session's own files", reading) < 0)
            return -1;
    for (const struct folder *folder = spec->folders; folder < spec->folders + spec->folder_count; folder++)
        if (folder->use == FOLDER_WRITE && allow_host_path(sandbox, folder->target, FS(READ_DIR)) < 0)
            return -1;
    if (sandbox->kind == KIND_SESSION && allow_path(sandbox, CGROUP_VIEW, FS(READ_FILE)) < 0)
        return -1;
    if (sandbox->overlay_upper < 0)
        return 0;
    if (allow_folder(sandbox, sandbox->overlay_lower, "the overlay's lower layer", reading) < 0)
        return -1;
    return allow_folder(sandbox, sandbox->overlay_upper, "the overlay's upper layer", reading);
}

/* access() sees only the file's mode and open() sees Landlock too: together they show which one refused. */
static bool is_refused_by_landlock(const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 && errno == EACCES && access(path, R_OK) == 0;
}

/* An image's root is what a snapshot reads, so a session's supervisor may read everything there. */
static bool may_not_write(void)
{
    auto_fd int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return fd < 0 && errno == EACCES && access("/dev/null", W_OK) == 0;
}

/*
 * A rule on an image's root covers every file, the canary too. But no rule allows a block device, and Landlock answers
 * before the kernel finds the capability missing, which gives EPERM.
 */
static bool may_not_make_device(void)
{
    static const char *const places[] = { SCRATCH_DIRS };
    char path[64];

    for (size_t i = 0; i < COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/.canary-%" PRIu64, places[i], monotonic_us());
        if (mknodat(AT_FDCWD, path, S_IFBLK, 0) < 0 && errno == EACCES && access(places[i], W_OK | X_OK) == 0)
            return true;
    }
    return false;
}

/* Each tries a folder that is always there and that anyone may list. */
static int measure_own(struct sandbox *sandbox)
{
    const char *name = process_names[sandbox->process];

    if (sandbox->process == PROCESS_SUPERVISOR && sandbox->kind != KIND_RUN && spec_has_image_root(&sandbox->plan.spec))
        return may_not_write() ? note_text(sandbox, name, "EACCES")
                               : mismatch(sandbox, "the supervisor is not refused a writable file outside its rules");
    if (!is_refused_by_landlock(sandbox->process == PROCESS_LAUNCHER ? "/proc" : "/"))
        return mismatch(sandbox, "the %s is not refused a readable folder outside its rules", name);
    return note_text(sandbox, name, "EACCES");
}

/* Port 0 can never be granted, needs no privilege and has no listener to disturb. */
static int measure_ports(struct sandbox *sandbox)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

    auto_fd int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(probe, (void *)&address, sizeof address) == 0 || errno != EACCES ||
        connect(probe, (void *)&address, sizeof address) == 0 || errno != EACCES)
        return mismatch(sandbox, "a TCP port outside every rule is not refused");
    return note_text(sandbox, "other_tcp_ports", "EACCES");
}

static int measure_workload(struct sandbox *sandbox)
{
    int abi = landlock_abi();

    if (spec_has_image_root(&sandbox->plan.spec) && !may_not_make_device())
        return mismatch(sandbox, "a device that no rule allows is not refused");
    if (!spec_has_image_root(&sandbox->plan.spec) && !is_refused_by_landlock(CANARY_FILE))
        return mismatch(sandbox, "a readable file outside every rule is not refused");
    /* In a session, no process outside the ruleset has a pid that a signal could be sent to. */
    if (sandbox->kind == KIND_RUN && abi >= ABI_SCOPES &&
        (syscall(SYS_pidfd_send_signal, sandbox->parent, 0, NULL, 0) == 0 || errno != EPERM))
        return mismatch(sandbox, "a signal to a process outside the ruleset is not refused");
    note_number(sandbox, "abi", (uint64_t)abi);
    note_text(sandbox, "canary", "EACCES");
    if (sandbox->kind == KIND_RUN)
        note_flag(sandbox, "scoped", abi >= ABI_SCOPES);
    return sandbox->plan.spec.network == NETWORK_PORTS ? measure_ports(sandbox) : 0;
}

const struct control control_landlock = {
    .id = CONTROL_LANDLOCK,
    .apply = { [STAGE_HOST] = require_abi,
               [STAGE_DROP] = confine_launcher,
               [STAGE_CONFINE] = confine_workload,
               [STAGE_PARK] = prepare_supervisor,
               [STAGE_SELF_CONFINE] = enter_ruleset },
    .measure = { measure_own, measure_own, measure_workload },
};
