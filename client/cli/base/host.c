#include "client/cli/base/host.h"
#include "client/cli/base/fields.h"

#include <linux/landlock.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

static bool is_filesystem(const char *path, long magic)
{
    struct statfs info;

    return statfs(path, &info) == 0 && info.f_type == magic;
}

const char *host_cgroup_layout(void)
{
    if (is_filesystem("/sys/fs/cgroup", CGROUP2_SUPER_MAGIC))
        return "v2";
    if (!is_filesystem("/sys/fs/cgroup/memory", CGROUP_SUPER_MAGIC))
        return "none";
    return is_filesystem("/sys/fs/cgroup/unified", CGROUP2_SUPER_MAGIC) ? "hybrid" : "v1";
}

bool host_runs_systemd(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

/* null where this kernel has no such setting. */
static void put_sysctl(struct json_object *facts, const char *name, const char *path)
{
    char text[32];
    FILE *file = fopen(path, "re");

    if (file && fgets(text, sizeof text, file))
        put_integer(facts, name, strtoll(text, NULL, 10));
    else
        put_field(facts, name, NULL);
    if (file)
        (void)fclose(file);
}

struct json_object *host_facts(void)
{
    struct json_object *facts = must(json_object_new_object());
    long landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    struct utsname system = { 0 };

    uname(&system);
    put_string(facts, "kernel", system.release);
    put_string(facts, "architecture", system.machine);
    put_integer(facts, "uid", geteuid());
    put_integer(facts, "landlock_abi", MAX(landlock, 0));
    put_string(facts, "cgroup_layout", host_cgroup_layout());
    put_bool(facts, "systemd", host_runs_systemd());
    put_sysctl(facts, "max_user_namespaces", "/proc/sys/user/max_user_namespaces");
    put_sysctl(facts, "apparmor_userns_limit", "/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    return facts;
}

/* Compares inodes, because a bind mount gives one folder two real paths. */
static bool folder_holds(const char *folder, const char *path)
{
    struct stat wanted, ancestor;

    if (!folder || stat(folder, &wanted) < 0)
        return false;
    auto_free char *walk = realpath(path, NULL);
    while (walk) {
        if (stat(*walk ? walk : "/", &ancestor) == 0 && ancestor.st_dev == wanted.st_dev &&
            ancestor.st_ino == wanted.st_ino)
            return true;
        char *slash = strrchr(walk, '/');
        if (!slash)
            break;
        *slash = '\0';
    }
    return false;
}

const char *scope_folder_holding(struct json_object *scope, const char *path)
{
    const char *workspace = get_string(get_field(scope, "workspace"), "path");
    const char *root = get_string(scope, "root");
    struct json_object *mounts = get_field(scope, "mounts");

    for (size_t i = 0; i < list_length(mounts); i++) {
        const char *mount = get_string(json_object_array_get_idx(mounts, i), "path");
        if (folder_holds(mount, path))
            return mount;
    }
    if (folder_holds(workspace, path))
        return workspace;
    return folder_holds(root, path) ? root : NULL;
}
