#include "launcher/supervisor/command_kill.h"

#include "launcher/supervisor/views.h"
#include "proto/kernel/kernel_file.h"
#include "proto/messages/session.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

static bool flip(int file, const char *text)
{
    return write(file, text, strlen(text)) > 0;
}

static bool is_paused(const struct cgroup_place *place)
{
    char path[2 * CGROUP_NAME_BYTES], state[16];

    snprintf(path, sizeof path, "%s/freezer.state", cgroup_tree_for(place, CGROUP_FREEZER)->name);
    return kernel_file_read(views.cgroups, path, state, sizeof state) < 0 || strcmp(state, "THAWED\n") != 0;
}

/* On v1 nothing can fork once the limit is 0, so the list only shrinks. It is opened anew, or it would be stale. */
bool command_kill(const struct sandbox *sandbox, uint64_t serial, const struct cgroup_switches *switches)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;
    char path[4 * CGROUP_NAME_BYTES], line[32];
    bool found = false;

    snprintf(path, sizeof path, "./%s/" COMMAND_CGROUP_FORMAT "/cgroup.procs",
             cgroup_tree_for(place, CGROUP_PIDS)->name, serial);
    flip(switches->stop, place->version == 2 ? "1" : "0");
    int list = openat(views.cgroups, path, O_RDONLY | O_CLOEXEC);
    if (list < 0)
        return errno != ENOENT && errno != ENODEV;
    FILE *members = must(fdopen(list, "r"));
    /* Moving a process takes a lock that all of the host's forks need, so it is done only where it must be. */
    bool thaws = place->version == 1 && is_paused(place);
    for (; fgets(line, sizeof line, members); found = true) {
        pid_t process = (pid_t)strtol(line, NULL, 10);
        /* Again after the move, in case the pid has become another's in between: nothing may live on outside. */
        if (place->version == 1 && process > 1 && kill(process, SIGKILL) == 0 && thaws && flip(switches->thaw, line))
            kill(process, SIGKILL);
    }
    (void)fclose(members);
    return found;
}
