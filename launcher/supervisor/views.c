#include "launcher/supervisor/views.h"

#include "launcher/sandbox/layout.h"

#include <fcntl.h>

struct views views;

int views_open(bool with_mounts)
{
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;

    views = (struct views){ open("/proc", flags), open(CGROUP_VIEW, flags), open(SCRATCH_VIEW, flags), -1 };
    if (with_mounts && (views.mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)) < 0)
        return -1;
    return views.proc < 0 || views.cgroups < 0 || views.scratch < 0 ? -1 : 0;
}
