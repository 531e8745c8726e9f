#include "launcher/mounts/mount.h"
#include "launcher/mounts/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

/*
 * From /etc, only what installed programs cannot start without. None of it names this host, its users or its
 * network, or is a place for credentials; a scope can mount more.
 */
static const char *const shared[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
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

static int make_parents(const char *path)
{
    char parent[PATH_MAX];

    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *(char *)mempcpy(parent, path + 1, (size_t)(slash - path - 1)) = '\0';
        if (strcmp(parent, "etc") != 0 && mkdir(parent, 0755) < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

static bool leads_into_usr(const char *link)
{
    return path_below(link + strspn(link, "./"), "usr") != NULL;
}

/* A link into /usr is copied, which is cheaper than a mount. What the host lacks or hides is left out. */
static int share(struct sandbox *sandbox, const char *path)
{
    char link[PATH_MAX];
    struct stat source;

    ssize_t length = readlink(path, link, sizeof link - 1);
    if (length < 0 && errno != EINVAL)
        return 0;
    link[MAX(length, 0)] = '\0';
    if (leads_into_usr(link))
        return make_parents(path) < 0 || symlink(link, path + 1) < 0 ? fail(sandbox, REMEDY_HOST, "linking %s", path)
                                                                     : 0;
    if (stat(path, &source) < 0)
        return 0;
    if (make_parents(path) < 0 || (S_ISDIR(source.st_mode) ? mkdir(path + 1, 0755) : mknod(path + 1, S_IFREG, 0)) < 0)
        return fail(sandbox, REMEDY_HOST, "making %s", path);
    return layout_bind(sandbox, path, path,
                       MOUNT_TREE | (path_below(path, "/etc") || path_below(path, "/sys") ? MOUNT_COVERED : 0));
}

/* Not by glob(), which would link the name service switch into the launcher. */
static int share_versions(struct sandbox *sandbox)
{
    int status = 0;

    DIR *etc = opendir("/etc");
    if (!etc)
        return 0;
    for (const struct dirent *entry; status == 0 && (entry = readdir(etc));) {
        char path[sizeof "/etc/" + NAME_MAX];
        if (strncmp(entry->d_name, SHARED_BY_VERSION, strlen(SHARED_BY_VERSION)) != 0)
            continue;
        snprintf(path, sizeof path, "/etc/%s", entry->d_name);
        status = share(sandbox, path);
    }
    closedir(etc);
    return status;
}

int system_from_host(struct sandbox *sandbox)
{
    for (size_t i = 0; i < COUNT(shared); i++)
        if (share(sandbox, shared[i]) < 0)
            return -1;
    return share_versions(sandbox);
}
