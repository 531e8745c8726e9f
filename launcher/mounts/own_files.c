#include "launcher/mounts/own_files.h"

#include "launcher/mounts/mount.h"
#include "proto/messages/variables.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define SHOWN OWN_STAGING "/shown"
#define BUNDLE_MAX_BYTES (2 * MIB)

int own_files_mount(struct sandbox *sandbox)
{
    if (access(SHOWN, F_OK) == 0)
        return 0;
    if (mkdir(OWN_STAGING, 0755) < 0 || mount("tmpfs", OWN_STAGING, "tmpfs", MS_NOSUID | MS_NODEV, "size=8m") < 0 ||
        mkdir(SHOWN, 0755) < 0 || mkdir(&OWN_FILES[1], 0755) < 0)
        return fail(sandbox, REMEDY_HOST, "making " OWN_FILES);
    return layout_bind(sandbox, SHOWN, OWN_FILES, 0);
}

int own_files_create(const char *path)
{
    char staged[64];

    snprintf(staged, sizeof staged, SHOWN "%s", path + strlen(OWN_FILES));
    return open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
}

/* An image may have anything there. Its links are followed within the new root, and its bytes are only copied. */
static bool copy_bundle(const char *path, int to)
{
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
    auto_fd int place = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    char again[32];
    struct stat seen;

    if (place < 0 || fstat(place, &seen) < 0 || !S_ISREG(seen.st_mode) || seen.st_size > (off_t)BUNDLE_MAX_BYTES)
        return false;
    snprintf(again, sizeof again, "/proc/self/fd/%d", place);
    auto_fd int from = open(again, O_RDONLY | O_CLOEXEC);
    return from >= 0 && sendfile(to, from, NULL, (size_t)seen.st_size) > 0;
}

int own_files_for_trust(struct sandbox *sandbox)
{
    int *files = sandbox->trust_files;

    if (own_files_mount(sandbox) < 0)
        return -1;
    if ((files[TRUST_FILE_BUNDLE] = own_files_create(TRUST_BUNDLE)) < 0 ||
        (files[TRUST_FILE_STORE] = own_files_create(TRUST_STORE)) < 0)
        return fail(sandbox, REMEDY_HOST, "making the files for the proxy's authority");
    for (const char *const *path = usual_bundles; *path && !copy_bundle(*path, files[TRUST_FILE_BUNDLE]); path++)
        continue;
    return 0;
}
