#include "daemon/sandbox/inspect.h"

#include "proto/kernel/kernel_file.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#define STATUS_BYTES 16384

static bool field_is(const char *status, const char *key, int base, uint64_t wanted)
{
    uint64_t value;
    return kernel_text_number(status, key, base, &value) == 0 && value == wanted;
}

bool witness_is_alive(const struct witness *witness)
{
    return poll(&(struct pollfd){ .fd = witness->pidfd, .events = POLLIN }, 1, 0) == 0;
}

/* If the process still lives after its folder was opened, the folder is its own and not a successor's. */
static int witness_open(struct witness *witness)
{
    char path[64];
    uint64_t pid;

    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", witness->pidfd);
    if (kernel_file_number(AT_FDCWD, path, "Pid:", &pid) < 0)
        return -1;
    witness->pid = (pid_t)pid;
    snprintf(path, sizeof path, "/proc/%d", witness->pid);
    witness->proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (witness->proc < 0)
        return -1;
    errno = ESRCH;
    return witness_is_alive(witness) ? 0 : -1;
}

static int cannot_read(struct error *error, enum control_id control, const char *what)
{
    if (errno == EMFILE || errno == ENFILE)
        return error_set(error, REASON_BUSY, "the daemon is out of descriptors; try again shortly");
    return error_control(error, control, "cannot read %s in /proc: %s", what, strerror(errno));
}

/* Leaves the process's status in `status`. */
static int check_descent(const struct box *box, const struct witness *witness, pid_t parent, bool is_init, char *status,
                         struct error *error)
{
    const char *name = is_init ? "supervisor" : "workload";
    uint64_t inner_pid = 0;

    if (kernel_file_read(witness->proc, "status", status, STATUS_BYTES) < 0)
        return cannot_read(error, CONTROL_NAMESPACES, "the sandbox's processes");
    if (parent <= 0 || !field_is(status, "PPid:", 10, (uint64_t)parent))
        return error_control(error, CONTROL_NAMESPACES, "the %s is not the %s's child (PPid)", name,
                             is_init ? "launcher" : "supervisor");
    if (status_pid_depth(status, &inner_pid) != box->daemon->host.pid_depth + 1 || (inner_pid == 1) != is_init)
        return error_control(error, CONTROL_NAMESPACES, "the %s is not %s a nested PID namespace (NSpid)", name,
                             is_init ? "pid 1 of" : "below pid 1 in");
    return 0;
}

/* Only a process that proves to be ours is kept, because the box kills what it holds. */
static int adopt(struct box *box, int *pidfd, bool is_init, struct error *error)
{
    struct witness witness = { *pidfd, -1, 0 };
    char status[STATUS_BYTES];

    if (witness_open(&witness) < 0) {
        cannot_read(error, CONTROL_NAMESPACES, "the sandbox's processes");
    } else if (check_descent(box, &witness, is_init ? box->launcher : box->supervisor.pid, is_init, status, error) ==
               0) {
        *(is_init ? &box->supervisor : &box->workload) = witness;
        *pidfd = -1;
        return 0;
    }
    fd_drop(&witness.proc);
    return -1;
}

int inspect_parked(struct box *box, struct passed_fds *passed, struct error *error)
{
    return adopt(box, &passed->fds[0], true, error) < 0 ? -1 : adopt(box, &passed->fds[1], false, error);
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
static bool ids_are(const char *status, const char *key, uint64_t first, uint64_t count)
{
    const char *at = kernel_text_field(status, key);

    for (int i = 0; at && i < 4; i++) {
        char *end;
        if (strtoull(at, &end, 10) - first >= count || end == at)
            return false;
        at = end;
    }
    return at != NULL;
}

static bool has_own_identity(const struct box *box, const char *status)
{
    const char *groups = kernel_text_field(status, "Groups:");

    if (box->uid_count == 0)
        return ids_are(status, "Uid:", geteuid(), 1);
    return ids_are(status, "Uid:", box->uid_first, box->uid_count) &&
           ids_are(status, "Gid:", box->uid_first, box->uid_count) && groups && *groups == '\n';
}

static int check_supervisor(const struct box *box, struct error *error)
{
    char status[STATUS_BYTES];

    if (check_descent(box, &box->supervisor, box->launcher, true, status, error) < 0)
        return -1;
    return field_is(status, "CapPrm:", 16, 0)
               ? 0
               : error_control(error, CONTROL_CAPABILITIES, "the supervisor holds capabilities");
}

static int check_workload(const struct box *box, struct error *error)
{
    char status[STATUS_BYTES];

    if (check_descent(box, &box->workload, box->supervisor.pid, false, status, error) < 0)
        return -1;
    if (!has_own_identity(box, status))
        return error_control(error, CONTROL_IDENTITY, "the workload has other ids on the host than it should");
    if (!status_shows_no_capability(status))
        return error_control(error, CONTROL_CAPABILITIES, "the workload holds capabilities");
    if (!field_is(status, "NoNewPrivs:", 10, 1))
        return error_control(error, CONTROL_NO_NEW_PRIVS, "it is not set on the workload");
    if (!field_is(status, "Seccomp_filters:", 10, box->daemon->host.seccomp_filters + 1))
        return error_control(error, CONTROL_SECCOMP, "the workload has no filter of its own");
    return 0;
}

static int check_namespaces(const struct box *box, struct error *error)
{
    for (size_t i = box->network == NETWORK_PORTS ? NAMESPACE_NET + 1 : 0; i < NAMESPACE_COUNT; i++) {
        enum control_id control = i == NAMESPACE_NET   ? CONTROL_NETWORK
                                  : i == NAMESPACE_MNT ? CONTROL_ROOT
                                                       : CONTROL_NAMESPACES;
        char link[sizeof box->daemon->host.namespaces[i]] = "";
        if (readlinkat(box->workload.proc, namespace_links[i], link, sizeof link - 1) < 0)
            return cannot_read(error, control, "the workload's namespaces");
        if (strcmp(link, box->daemon->host.namespaces[i]) == 0)
            return error_control(error, control, "the workload shares the daemon's %s", namespace_links[i]);
    }
    return 0;
}

/* From inside, a chroot has the same mount table as a pivot_root. From here, ".." leads out of it. */
static int check_root(const struct box *box, struct error *error)
{
    struct stat root;
    struct stat above;

    if (fstatat(box->workload.proc, "root", &root, 0) < 0 || fstatat(box->workload.proc, "root/..", &above, 0) < 0)
        return cannot_read(error, CONTROL_ROOT, "the workload's root");
    if (root.st_dev != above.st_dev || root.st_ino != above.st_ino)
        return error_control(error, CONTROL_ROOT, "there is a folder above the workload's root");
    return 0;
}

static int check_cgroup(const struct box *box, struct error *error)
{
    const struct cgroup_home *home = &box->daemon->host.cgroups;
    char memberships[STATUS_BYTES];
    char suffix[CGROUP_NAME_BYTES];

    if (home->place.version == 0)
        return 0;
    if (kernel_file_read(box->workload.proc, "cgroup", memberships, sizeof memberships) < 0)
        return cannot_read(error, CONTROL_CGROUP, "the workload's cgroups");
    cgroup_home_suffix(home, box->serial, suffix);
    if (cgroup_memberships(memberships, suffix) != cgroup_owned_count(&home->place))
        return error_control(error, CONTROL_CGROUP, "the workload is not in the run's cgroup");
    return 0;
}

/* Its streams, the task pipe, its channel and its parent's pidfd: nothing that has a path. */
static int check_descriptors(const struct box *box, struct error *error)
{
    int numbers[256];

    auto_fd int listing = openat(box->workload.proc, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int count = listing < 0 ? -1 : kernel_folder_numbers(listing, numbers, COUNT(numbers));
    if (count < 0)
        return cannot_read(error, CONTROL_DESCRIPTORS, "the workload's descriptors");
    for (int i = 0; i < count; i++) {
        char name[16];
        char first = '/';
        snprintf(name, sizeof name, "%d", numbers[i]);
        if (numbers[i] >= FD_FIRST_FREE || readlinkat(listing, name, &first, 1) != 1 || first == '/')
            return error_control(error, CONTROL_DESCRIPTORS, "the workload holds descriptor %d, which it should not",
                                 numbers[i]);
    }
    return 0;
}

int inspect_waiting(const struct box *box, struct error *error)
{
    if (check_workload(box, error) < 0 || check_namespaces(box, error) < 0 || check_root(box, error) < 0)
        return -1;
    return check_cgroup(box, error);
}

int inspect_ready(const struct box *box, const struct ready *ready, struct error *error)
{
    if (check_listing(ready, error) < 0 || check_supervisor(box, error) < 0 || inspect_waiting(box, error) < 0)
        return -1;
    return check_descriptors(box, error);
}

static const char *proxy_flaw(const struct box *box, const char *status, uid_t id)
{
    const char *groups = kernel_text_field(status, "Groups:");

    if (!ids_are(status, "Uid:", id ? id : geteuid(), 1) ||
        (id && !(ids_are(status, "Gid:", id, 1) && groups && *groups == '\n')))
        return "has other ids on the host than it should";
    /* Only root can empty a bounding set. */
    if (id ? !status_shows_no_capability(status) : !field_is(status, "CapPrm:", 16, 0))
        return "holds capabilities";
    if (!field_is(status, "NoNewPrivs:", 10, 1))
        return "could gain privileges";
    if (!field_is(status, "Seccomp_filters:", 10, box->daemon->host.seccomp_filters + 1))
        return "has no syscall filter of its own";
    return NULL;
}

int inspect_proxy(const struct box *box, const struct witness *proxy, uid_t id, struct error *error)
{
    char path[64];
    char status[STATUS_BYTES];

    snprintf(path, sizeof path, "/proc/%d/status", proxy->pid);
    if (kernel_file_read(AT_FDCWD, path, status, sizeof status) < 0)
        return cannot_read(error, CONTROL_NETWORK, "the proxy's status");
    const char *flaw = witness_is_alive(proxy) ? proxy_flaw(box, status, id) : "died before the task was released";
    return flaw ? error_control(error, CONTROL_NETWORK, "the proxy %s", flaw) : 0;
}
