#include "daemon/monitor/host/cgroup_home.h"

#include "daemon/common/log.h"
#include "daemon/monitor/host/cgroup_container.h"
#include "daemon/monitor/host/cgroup_find.h"
#include "proto/kernel/kernel_file.h"
#include "proto/kernel/mountinfo.h"
#include "proto/messages/monitor.h"
#include "proto/messages/session.h"
#include "proto/wire/keys.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define CLAIM_ATTEMPTS 100
#define CLAIM_PAUSE_US 10000

static void for_each_folder(int parent, void (*action)(int parent, const char *name))
{
    DIR *listing = fdopendir(openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            action(parent, entry->d_name);
    if (listing)
        closedir(listing);
}

/* The kernel refuses to remove a cgroup that is in use. */
static void remove_cgroup(int parent, const char *name)
{
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_with_children(int parent, const char *name)
{
    auto_fd int folder = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

    /* On v1, what a dead daemon left frozen cannot die. */
    kernel_file_write(folder, "freezer.state", "THAWED");
    for_each_folder(folder, remove_with_children);
    remove_cgroup(parent, name);
}

static int make_cgroup(int parent, const char *name)
{
    return mkdirat(parent, name, 0755) < 0 && errno != EEXIST ? -1 : 0;
}

static int lock_home(int parent, const char *name)
{
    auto_fd int home = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (home < 0 || flock(home, LOCK_EX | LOCK_NB) < 0 || faccessat(home, "cgroup.procs", F_OK, 0) < 0)
        return -1;
    return fd_release(&home);
}

static void remove_if_abandoned(int parent, const char *name)
{
    auto_fd int home = fnmatch(HOME_PATTERN, name, 0) == 0 ? lock_home(parent, name) : -1;

    if (home >= 0) {
        for_each_folder(home, remove_with_children);
        remove_cgroup(parent, name);
    }
}

/* It tries again while a killed daemon's sandboxes are still dying, or another daemon's sweep gets in between. */
static int claim(struct cgroup_home *home, uint32_t index)
{
    struct cgroup_tree *tree = &home->place.trees[index];
    auto_fd int parent = cgroup_open(tree, ".", O_PATH);

    for (int attempt = 1; parent >= 0 && attempt <= CLAIM_ATTEMPTS; attempt++) {
        for_each_folder(parent, remove_if_abandoned);
        bool fresh = mkdirat(parent, home->name, 0755) == 0;
        if (!fresh && errno != EEXIST)
            return -1;
        if ((fresh || attempt == CLAIM_ATTEMPTS) && (home->locks[index] = lock_home(parent, home->name)) >= 0) {
            tree->owned = true;
            return 0;
        }
        usleep(CLAIM_PAUSE_US);
    }
    return -1;
}

/*
 * Outside a cgroup of their own, each launcher and proxy would weigh as much as all runs together. The daemon stays out
 * if it could not return, or if the kernel refuses it, as it may a real-time one.
 */
static void enter_v1_leaf(const struct cgroup_home *home, uint32_t index)
{
    auto_fd int way_back = cgroup_open(&home->place.trees[index], "tasks", O_WRONLY);

    if (way_back < 0 || make_cgroup(home->locks[index], DAEMON_CGROUP) < 0 ||
        kernel_file_write(home->locks[index], DAEMON_CGROUP "/tasks", "0") < 0)
        log_line("warning: the daemon's own work for one key can slow another's runs: cannot move within %s: %s",
                 home->place.trees[index].path, strerror(errno));
}

static int claim_v1(struct cgroup_home *home, struct error *error)
{
    const uint32_t needed = 1U << CGROUP_MEMORY | 1U << CGROUP_PIDS | 1U << CGROUP_CPUACCT;

    if (!cgroup_tree_for(&home->place, CGROUP_CPU))
        snprintf(home->cpu_trouble, sizeof home->cpu_trouble, "mount the cgroup file system of the cpu controller");
    /* First, since a dead daemon's other cgroups cannot empty while its processes are frozen. */
    auto_fd int freezer = cgroup_open(cgroup_tree_for(&home->place, CGROUP_FREEZER), ".", O_PATH);
    for_each_folder(freezer, remove_if_abandoned);
    /* A cpu cgroup only shares the processor fairly, and a cpuset would do nothing. */
    for (uint32_t i = 0; i < home->place.tree_count; i++) {
        const struct cgroup_tree *tree = &home->place.trees[i];
        if (tree->roles == 1U << CGROUP_CPUSET)
            continue;
        bool claimed = claim(home, i) == 0;
        if (claimed ? make_cgroup(home->locks[i], RUNS_CGROUP) < 0 : tree->roles & needed)
            return error_invalid(error, "cannot make a cgroup in %s: %s", tree->path, strerror(errno));
        if (!claimed && tree->roles & 1U << CGROUP_CPU)
            snprintf(home->cpu_trouble, sizeof home->cpu_trouble,
                     "cannot make a cgroup in %s: %s; start the daemon in a cpu cgroup that is delegated to it",
                     tree->path, strerror(errno));
        else if (tree->roles & 1U << CGROUP_CPU)
            enter_v1_leaf(home, i);
    }
    return 0;
}

/* A v2 cgroup can hand controllers down only while it has no process of its own, so the daemon moves to a leaf. */
static int claim_v2(struct cgroup_home *home, struct error *error)
{
    static const char *const wanted[] = { "memory", "pids", "cpu" };
    const char *path = home->place.trees[0].path;
    char offered[256];
    char active[256];
    char enable[32] = "";

    home->in_container = cgroup_container_find(&home->place.trees[0]);
    auto_fd int parent = cgroup_open(&home->place.trees[0], ".", O_PATH);
    if (kernel_file_read(parent, "cgroup.controllers", offered, sizeof offered) < 0 ||
        kernel_file_read(parent, "cgroup.subtree_control", active, sizeof active) < 0 || !list_has(offered, "memory") ||
        !list_has(offered, "pids"))
        return error_invalid(error, "%s is not given the memory and pids controllers", path);
    if (home->in_container)
        cgroup_container_make_room();
    if (claim(home, 0) < 0 || make_cgroup(home->locks[0], DAEMON_CGROUP) < 0 ||
        make_cgroup(home->locks[0], RUNS_CGROUP) < 0 ||
        kernel_file_write(home->locks[0], DAEMON_CGROUP "/cgroup.procs", "0") < 0)
        return error_invalid(error, "cannot make a cgroup in %s: %s", path, strerror(errno));

    for (size_t i = 0; i < COUNT(wanted); i++) {
        if (list_has(offered, wanted[i]))
            snprintf(enable + strlen(enable), sizeof enable - strlen(enable), "+%s ", wanted[i]);
        if (list_has(offered, wanted[i]) && !list_has(active, wanted[i]))
            snprintf(home->enabled + strlen(home->enabled), sizeof home->enabled - strlen(home->enabled), "-%s ",
                     wanted[i]);
    }
    if (kernel_file_write(parent, "cgroup.subtree_control", enable) < 0 ||
        kernel_file_write(home->locks[0], "cgroup.subtree_control", enable) < 0 ||
        kernel_file_write(home->locks[0], RUNS_CGROUP "/cgroup.subtree_control", enable) < 0)
        return error_invalid(error, "cannot use the controllers of %s: %s", path,
                             errno == EBUSY ? "other processes share it" : strerror(errno));
    if (!list_has(offered, "cpu"))
        snprintf(home->cpu_trouble, sizeof home->cpu_trouble,
                 "%s is not given the cpu controller; add cpu to Delegate= in the daemon's unit and, if it is a user's "
                 "daemon, in user@.service",
                 path);
    return 0;
}

int cgroup_home_open(struct cgroup_home *home, const char *socket)
{
    auto_free char *real = realpath(socket, NULL);
    char digest[SHA256_HEX_BYTES];
    struct error error;

    sha256_hex(real ? real : socket, strlen(real ? real : socket), digest);
    snprintf(home->name, sizeof home->name, "sallyport-%.16s", digest);
    home->next_run = monotonic_us(); /* unlike any that an earlier daemon could have left */
    if (cgroup_find_own(&home->place, &error) == 0 &&
        (home->place.version == 2 ? claim_v2(home, &error) : claim_v1(home, &error)) == 0)
        return 0;

    cgroup_home_close(home);
    error_unavailable(&home->trouble, control_names[CONTROL_CGROUP],
                      "no cgroup is delegated to the daemon: %s; start it from a systemd unit with Delegate=yes, or "
                      "under 'systemd-run --scope -p Delegate=yes' (with --user if not root), or with --no-cgroup; in "
                      "a container, 'sallyport doctor' names the flags that it lacks",
                      error.message);
    return -1;
}

/* In the machine's root cgroup others may have come to rely on the controllers, and we can return without undoing. */
static void leave_v2(const struct cgroup_home *home, int parent)
{
    if (kernel_file_write(parent, "cgroup.procs", "0") == 0)
        return;
    kernel_file_write(home->locks[0], RUNS_CGROUP "/cgroup.subtree_control", home->enabled);
    kernel_file_write(home->locks[0], "cgroup.subtree_control", home->enabled);
    kernel_file_write(parent, "cgroup.subtree_control", home->enabled);
    kernel_file_write(parent, "cgroup.procs", "0");
}

void cgroup_home_close(struct cgroup_home *home)
{
    for (uint32_t i = 0; i < home->place.tree_count; i++) {
        if (!home->place.trees[i].owned)
            continue;
        auto_fd int parent = cgroup_open(&home->place.trees[i], ".", O_PATH);
        if (home->in_container)
            cgroup_container_leave();
        else if (home->place.version == 2)
            leave_v2(home, parent);
        else if (home->place.trees[i].roles & 1U << CGROUP_CPU)
            kernel_file_write(parent, "tasks", "0");
        /* A supervisor that was killed before it had named itself may still be dying. */
        for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++, usleep(CLAIM_PAUSE_US)) {
            for_each_folder(home->locks[i], remove_with_children);
            if (unlinkat(parent, home->name, AT_REMOVEDIR) == 0 || errno != EBUSY)
                break;
        }
        fd_drop(&home->locks[i]);
    }
    home->place = (struct cgroup_place){ 0 };
}

int cgroup_home_folder(const struct cgroup_home *home, enum cgroup_role role)
{
    const struct cgroup_tree *tree = cgroup_tree_for(&home->place, role);

    return tree && tree->owned ? home->locks[tree - home->place.trees] : -1;
}

void cgroup_home_suffix(const struct cgroup_home *home, uint64_t run, uint64_t command, char out[CGROUP_SUFFIX_BYTES])
{
    int length = snprintf(out, CGROUP_SUFFIX_BYTES, "/%s/" RUN_CGROUP_FORMAT, home->name, run);

    if (command > 0)
        snprintf(out + length, CGROUP_SUFFIX_BYTES - (size_t)length, "/" COMMAND_CGROUP_FORMAT, command);
}

/* A run is never frozen, so it is spared a hierarchy that does nothing else. */
void cgroup_home_place(const struct cgroup_home *home, enum sandbox_kind kind, const char *suffix,
                       struct cgroup_place *out)
{
    *out = (struct cgroup_place){ home->place.version };
    for (const struct cgroup_tree *tree = home->place.trees; tree < home->place.trees + home->place.tree_count;
         tree++) {
        if (kind == KIND_RUN && tree->roles == 1U << CGROUP_FREEZER)
            continue;
        struct cgroup_tree *copy = &out->trees[out->tree_count++];
        *copy = *tree;
        if (copy->owned)
            strncat(copy->path, suffix, CGROUP_SUFFIX_BYTES - 1);
        if (copy->owned && kind == KIND_COMMAND && !cgroup_tree_tells_commands_apart(copy)) {
            *strrchr(copy->path, '/') = '\0';
            copy->owned = false;
            copy->shared = true;
        }
    }
}
