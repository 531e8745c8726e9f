#include "daemon/monitor/sandbox/inspect.h"

#include "daemon/monitor/sandbox/failure.h"
#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define STATUS_BYTES 16384

static bool field_is(const char *status, const char *key, int base, uint64_t wanted)
{
    uint64_t value;
    return kernel_text_number(status, key, base, &value) == 0 && value == wanted;
}

static int cannot_read(struct error *error, enum control_id control, const char *what)
{
    if (host_hides_processes())
        return error_unavailable(error, control_names[control],
                                 "/proc is mounted with hidepid, so the daemon cannot check %s; add its user to the "
                                 "group that the mount's gid= option names, or run it as root",
                                 what);
    error_control(error, control, "cannot read %s in /proc: %s", what, strerror(errno));
    return error_unless_busy(error, "check a sandbox");
}

/*
 * Leaves the process's status in `status`. A session's workload is pid 1 of a further PID namespace, and a command's
 * two processes are children of the session's two.
 */
static int check_descent(const struct family *family, const struct process_handle *process, bool is_supervisor,
                         char *status, struct error *error)
{
    const struct family *session = family->session;
    const char *name = is_supervisor ? "supervisor" : "workload";
    const char *parent_name = is_supervisor ? "launcher" : "supervisor";
    pid_t parent = is_supervisor ? family->launcher : family->supervisor.pid;
    bool is_init = is_supervisor ? !session : family->kind == KIND_SESSION;
    unsigned depth = family->host->pid_depth + 1 + (!is_supervisor && family->kind != KIND_RUN);
    uint64_t inner_pid = 0;

    if (session) {
        parent = is_supervisor ? session->supervisor.pid : session->workload.pid;
        parent_name = "session";
    }
    if (kernel_status_file_read(process->proc, "status", status, STATUS_BYTES) < 0)
        return cannot_read(error, CONTROL_NAMESPACES, "the sandbox's processes");
    if (parent <= 0 || !field_is(status, "PPid:", 10, (uint64_t)parent))
        return error_control(error, CONTROL_NAMESPACES, "the %s is not the %s's child (PPid)", name, parent_name);
    if (status_pid_depth(status, &inner_pid) != depth || (inner_pid == 1) != is_init)
        return error_control(error, CONTROL_NAMESPACES, "the %s is not %s a nested PID namespace (NSpid)", name,
                             is_init ? "pid 1 of" : "below pid 1 in");
    return 0;
}

/* The monitor will kill the supervisor, so that must prove to be ours at once. The workload is checked later. */
static int adopt(struct family *family, int *pidfd, bool is_supervisor, struct error *error)
{
    struct process_handle process = { *pidfd, -1, 0 };
    char status[STATUS_BYTES];

    if (process_open(&process) < 0) {
        cannot_read(error, CONTROL_NAMESPACES, "the sandbox's processes");
    } else if (!is_supervisor || check_descent(family, &process, true, status, error) == 0) {
        *(is_supervisor ? &family->supervisor : &family->workload) = process;
        *pidfd = -1;
        return 0;
    }
    fd_drop(&process.proc);
    return -1;
}

int inspect_parked(struct family *family, struct passed_fds *passed, struct error *error)
{
    if (family->has_sweeper && process_open(&family->sweeper) < 0)
        return cannot_read(error, CONTROL_WORKSPACE, "the sweeper");
    return adopt(family, &passed->fds[0], true, error) < 0 ? -1 : adopt(family, &passed->fds[1], false, error);
}

static int check_listing(const struct ready *ready, struct error *error)
{
    bool listed[CONTROL_COUNT] = { 0 };

    for (uint32_t i = 0; i < ready->count; i++)
        listed[ready->notes[i].control] = true;
    for (int control = 0; control < CONTROL_COUNT; control++)
        if (!listed[control])
            return error_control(error, control, "READY gives no measurement of it");
    return 0;
}

/* Real, effective, saved and file-system. */
static bool ids_are(const char *status, const char *key, uid_t id)
{
    const char *at = kernel_text_field(status, key);

    for (int i = 0; at && i < 4; i++) {
        char *end;
        if (strtoull(at, &end, 10) != id || end == at)
            return false;
        at = end;
    }
    return at != NULL;
}

static bool has_identity(const char *status, uid_t id)
{
    const char *groups = kernel_text_field(status, "Groups:");

    if (id == 0)
        return geteuid() != 0 && ids_are(status, "Uid:", geteuid());
    return ids_are(status, "Uid:", id) && ids_are(status, "Gid:", id) && groups && *groups == '\n';
}

/* What every process of ours but the monitor must show. A bounding set matters only to one that may call exec. */
static int check_confined(const struct host *host, const char *name, const char *status, uid_t id, bool bounded,
                          struct error *error)
{
    if (!has_identity(status, id))
        return error_control(error, CONTROL_IDENTITY, "the %s has other ids on the host than it should", name);
    if (bounded ? !status_shows_no_capability(status) : !field_is(status, "CapPrm:", 16, 0))
        return error_control(error, CONTROL_CAPABILITIES, "the %s holds capabilities", name);
    if (!field_is(status, "NoNewPrivs:", 10, 1))
        return error_control(error, CONTROL_NO_NEW_PRIVS, "it is not set on the %s, which could gain privileges", name);
    if (!field_is(status, "Seccomp_filters:", 10, host->seccomp_filters + 1))
        return error_control(error, CONTROL_SECCOMP, "the %s has no filter of its own", name);
    return 0;
}

static int check_child(const struct host *host, const char *name, pid_t pid, uid_t id, bool bounded,
                       struct error *error)
{
    char path[64];
    char status[STATUS_BYTES];

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    if (kernel_status_file_read(AT_FDCWD, path, status, sizeof status) < 0)
        return cannot_read(error, CONTROL_IDENTITY, "a process's status");
    return check_confined(host, name, status, id, bounded, error);
}

/* Only root can empty a bounding set. */
int inspect_child(const struct host *host, const char *name, pid_t pid, uid_t id, struct error *error)
{
    return check_child(host, name, pid, id, id != 0, error);
}

static int check_supervisor(const struct family *family, struct error *error)
{
    char status[STATUS_BYTES];

    if (check_descent(family, &family->supervisor, true, status, error) < 0)
        return -1;
    return check_confined(family->host, "supervisor", status, family_head(family)->id, false, error);
}

static int check_workload(const struct family *family, struct error *error)
{
    char status[STATUS_BYTES];

    if (check_descent(family, &family->workload, false, status, error) < 0)
        return -1;
    return check_confined(family->host, "workload", status, family_head(family)->id, true, error);
}

static int check_namespaces(const struct family *family, struct error *error)
{
    for (size_t i = family->network == NETWORK_PORTS ? NAMESPACE_NET + 1 : 0; i < NAMESPACE_COUNT; i++) {
        enum control_id control = i == NAMESPACE_NET   ? CONTROL_NETWORK
                                  : i == NAMESPACE_MNT ? CONTROL_ROOT
                                                       : CONTROL_NAMESPACES;
        char link[sizeof family->host->namespaces[i]] = "";
        if (readlinkat(family->workload.proc, namespace_links[i], link, sizeof link - 1) < 0)
            return cannot_read(error, control, "the workload's namespaces");
        if (strcmp(link, family->host->namespaces[i]) == 0)
            return error_control(error, control, "the workload shares the daemon's %s", namespace_links[i]);
    }
    return 0;
}

/* From inside, a chroot has the same mount table as a pivot_root. From here, ".." leads out of it. */
static int check_root(const struct family *family, struct error *error)
{
    struct stat root;
    struct stat above;

    if (fstatat(family->workload.proc, "root", &root, 0) < 0 ||
        fstatat(family->workload.proc, "root/..", &above, 0) < 0)
        return cannot_read(error, CONTROL_ROOT, "the workload's root");
    if (root.st_dev != above.st_dev || root.st_ino != above.st_ino)
        return error_control(error, CONTROL_ROOT, "there is a folder above the workload's root");
    return 0;
}

static int check_cgroup(const struct family *family, struct error *error)
{
    const struct cgroup_home *home = &family->host->cgroups;
    char memberships[STATUS_BYTES];
    char suffix[CGROUP_SUFFIX_BYTES];
    struct cgroup_place place;
    unsigned owned = 0, shared = 0;

    if (home->place.version == 0)
        return 0;
    if (kernel_file_read(family->workload.proc, "cgroup", memberships, sizeof memberships) < 0)
        return cannot_read(error, CONTROL_CGROUP, "the workload's cgroups");
    family_place(family, &place);
    for (uint32_t i = 0; i < place.tree_count; i++) {
        owned += place.trees[i].owned;
        shared += place.trees[i].shared;
    }
    family_suffix(family, suffix);
    if (cgroup_memberships(memberships, suffix) != owned)
        return error_control(error, CONTROL_CGROUP, "the workload is not in the run's cgroup");
    family_suffix(family_head(family), suffix);
    if (family->session && cgroup_memberships(memberships, suffix) != shared)
        return error_control(error, CONTROL_CGROUP, "the workload is not in its session's cgroup");
    return 0;
}

static bool has_no_path(int listing, const char *number)
{
    char first = '/';

    return readlinkat(listing, number, &first, 1) == 1 && first != '/';
}

/*
 * A waiting command is closed to inspection, so a monitor without root sees only what fdinfo says. Its task pipe must
 * be ours: in a session, the process that was checked is not the only one that could be waiting for a task.
 */
static bool is_as_handed(const struct family *family, int listing, const char *name, int number)
{
    char info[1024];
    struct statx pipe;

    if (kernel_file_read(listing, name, info, sizeof info) < 0)
        return false;
    if (number == FD_CHANNEL || number == FD_DAEMON)
        return kernel_text_field(info, number == FD_CHANNEL ? "scm_fds:" : "Pid:") != NULL;
    return statx(family->task_pipe, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &pipe) == 0 &&
           field_is(info, "mnt_id:", 10, pipe.stx_mnt_id) &&
           (number != FD_TASK || field_is(info, "ino:", 10, pipe.stx_ino));
}

/* Its streams, the task pipe, its channel and its parent's pidfd: nothing that has a path. */
static int check_descriptors(const struct family *family, struct error *error)
{
    int numbers[256];
    auto_fd int listing =
        openat(family->workload.proc, family->session ? "fdinfo" : "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int count = listing < 0 ? -1 : kernel_folder_numbers(listing, numbers, COUNT(numbers));

    if (count < 0)
        return cannot_read(error, CONTROL_DESCRIPTORS, "the workload's descriptors");
    for (int i = 0; i < count; i++) {
        char name[16];

        snprintf(name, sizeof name, "%d", numbers[i]);
        if (numbers[i] >= FD_FIRST_FREE ||
            !(family->session ? is_as_handed(family, listing, name, numbers[i]) : has_no_path(listing, name)))
            return error_control(error, CONTROL_DESCRIPTORS, "the workload holds descriptor %d, which it should not",
                                 numbers[i]);
    }
    if (family->session && count != FD_FIRST_FREE)
        return error_control(error, CONTROL_DESCRIPTORS, "the workload is not the process that waits for the task");
    return 0;
}

static int check_pair(const struct family *family, struct error *error)
{
    static const char *const paths[] = { "fd/0", "fd/1" };
    struct stat seen;

    for (size_t i = 0; i < COUNT(paths) && family->pipes[i].inode != 0; i++)
        if (fstatat(family->workload.proc, paths[i], &seen, 0) < 0 || seen.st_ino != family->pipes[i].inode)
            return error_control(error, CONTROL_DESCRIPTORS, "the workload is not joined to the other of its pair");
    return 0;
}

int inspect_waiting(const struct family *family, struct error *error)
{
    if (check_workload(family, error) < 0 || check_namespaces(family, error) < 0 || check_root(family, error) < 0)
        return -1;
    return check_cgroup(family, error);
}

int inspect_ready(const struct family *family, const struct ready *ready, struct error *error)
{
    if (check_listing(ready, error) < 0 || inspect_waiting(family, error) < 0 || check_descriptors(family, error) < 0 ||
        check_pair(family, error) < 0 || check_supervisor(family, error) < 0 ||
        (family->has_sweeper && inspect_child(family->host, "sweeper", family->sweeper.pid, family->id, error) < 0))
        return -1;
    return check_child(family->host, "launcher", family_head(family)->launcher, family_head(family)->id, false, error);
}
