#include "launcher/mounts/system.h"

#include <fcntl.h>
#include <limits.h>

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

/* A link into /usr is copied, which is cheaper than a mount. */
int system_share(struct sandbox *sandbox, const char *path, unsigned traits)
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
    return layout_bind(sandbox, path, path, MOUNT_TREE | traits);
}

int system_from_host(struct sandbox *sandbox)
{
    static const char *const shared[] = { "/usr", "/bin", "/sbin", "/lib", "/lib64" };

    for (size_t i = 0; i < COUNT(shared); i++)
        if (system_share(sandbox, shared[i], 0) < 0)
            return -1;
    return 0;
}
