#include "launcher/mounts/fittings.h"

#include "launcher/mounts/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)
#define ID TEXT(SANDBOX_ID)

const char *const fitting_folders[FITTING_COUNT] = { "/dev", "/etc", "/sys" };

static const char *const mount_points[] = { "/dev/pts", SCRATCH_VIEW, "/sys/fs", CGROUP_VIEW };

static const struct {
    const char *path, *text;
} files[] = {
    { "/etc/passwd", "root:x:0:0:root:/root:/usr/sbin/nologin\n" SANDBOX_NAME ":x:" ID ":" ID "::" HOME_DIR ":/bin/sh\n"
                     "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n" },
    { "/etc/group", "root:x:0:\n" SANDBOX_NAME ":x:" ID ":\nnogroup:x:65534:\n" },
    { "/etc/hosts", "127.0.0.1 localhost " SANDBOX_NAME "\n::1 localhost ip6-localhost\n" },
    { "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n" },
};

static const struct {
    const char *path, *to;
} links[] = {
    { "/dev/fd", "/proc/self/fd" },       { "/dev/stdin", "/proc/self/fd/0" }, { "/dev/stdout", "/proc/self/fd/1" },
    { "/dev/stderr", "/proc/self/fd/2" }, { "/dev/ptmx", "pts/ptmx" },         { "/etc/mtab", "/proc/self/mounts" },
};

static const char *const devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"
};

/*
 * From /etc, only what installed programs cannot start without. None of it names this host, its users or its
 * network, or is a place for credentials; a scope can mount more.
 */
static const char *const shared[] = {
    "/sys/devices/system/cpu", /* numerical libraries size their thread pools and blocks by it */
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/os-release",
    "/etc/services",
    "/etc/protocols",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust/extracted",
    "/etc/ca-certificates/extracted",
    "/etc/fonts",
    "/etc/gnucobol",
    "/etc/maven/m2.conf",
    "/etc/maven/logging",
    "/etc/R/ldpaths",
    "/etc/R/Makeconf",
    "/etc/fpc.cfg",
};
#define SHARED_BY_VERSION "java-" /* how more names in /etc begin */

int write_made_up(struct sandbox *sandbox, const char *path, const char *text)
{
    auto_fd int fd = open(path + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? fail(sandbox, REMEDY_HOST, "writing %s", path) : 0;
}

static int make_own(struct sandbox *sandbox)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;

    for (size_t i = 0; i < COUNT(mount_points); i++)
        if (mkdir(mount_points[i] + 1, 0755) < 0)
            return fail(sandbox, REMEDY_HOST, "making %s", mount_points[i]);
    for (uint32_t i = 0; i < place->tree_count; i++) {
        char view[CGROUP_VIEW_BYTES];
        if (mkdir(layout_cgroup_view(&place->trees[i], view) + 1, 0755) < 0 && errno != EEXIST)
            return fail(sandbox, REMEDY_HOST, "making %s", view);
    }
    for (size_t i = 0; i < COUNT(files); i++)
        if (write_made_up(sandbox, files[i].path, files[i].text) < 0)
            return -1;
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlink(links[i].to, links[i].path + 1) < 0)
            return fail(sandbox, REMEDY_HOST, "linking %s", links[i].path);
    return 0;
}

/* Read-only mounts: that stops chmod and touch on the host's nodes, not reading and writing. */
static int share_devices(struct sandbox *sandbox)
{
    for (size_t i = 0; i < COUNT(devices); i++) {
        if (mknod(devices[i] + 1, S_IFREG, 0) < 0)
            return fail(sandbox, REMEDY_HOST, "making %s", devices[i]);
        if (layout_bind(sandbox, devices[i], devices[i], MOUNT_DEVICES | MOUNT_COVERED) < 0)
            return -1;
    }
    return 0;
}

static int share_settings(struct sandbox *sandbox)
{
    int status = 0;

    for (size_t i = 0; i < COUNT(shared); i++)
        if (system_share(sandbox, shared[i], MOUNT_COVERED) < 0)
            return -1;
    DIR *etc = opendir("/etc");
    if (!etc)
        return 0;
    for (const struct dirent *entry; status == 0 && (entry = readdir(etc));) {
        char path[sizeof "/etc/" + NAME_MAX];
        if (strncmp(entry->d_name, SHARED_BY_VERSION, strlen(SHARED_BY_VERSION)) != 0)
            continue;
        snprintf(path, sizeof path, "/etc/%s", entry->d_name);
        status = system_share(sandbox, path, MOUNT_COVERED);
    }
    closedir(etc);
    return status;
}

int fittings_build(struct sandbox *sandbox)
{
    for (size_t i = 0; i < FITTING_COUNT; i++)
        if (mkdir(fitting_folders[i] + 1, 0755) < 0)
            return fail(sandbox, REMEDY_HOST, "making %s", fitting_folders[i]);
    if (make_own(sandbox) < 0 || share_devices(sandbox) < 0)
        return -1;
    return shape_folder(&sandbox->plan.shape, FOLDER_IMAGE) ? 0 : share_settings(sandbox);
}

void fittings_survey(struct fitting_sources *out)
{
    _Static_assert(COUNT(devices) + COUNT(shared) <= FITTINGS_MAX_SOURCES, "every source is surveyed");
    struct stat seen;

    *out = (struct fitting_sources){ 0 };
    if (stat("/etc", &seen) == 0)
        out->etc_changed = seen.st_ctim;
    for (size_t i = 0; i < COUNT(devices) + COUNT(shared); i++)
        if (stat(i < COUNT(devices) ? devices[i] : shared[i - COUNT(devices)], &seen) == 0)
            out->inodes[i] = (struct inode_id){ seen.st_dev, seen.st_ino };
}
