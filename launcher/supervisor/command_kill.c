#include "launcher/supervisor/command_kill.h"

#include "launcher/supervisor/views.h"
#include "proto/kernel/kernel_file.h"
#include "proto/kernel/mountinfo.h"
#include "proto/messages/session.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define PATH_BYTES (4UL * CGROUP_NAME_BYTES)

static bool flip(int file, const char *text)
{
    return write(file, text, strlen(text)) > 0;
}

/* A file of the cgroup that the command is in: its own, or its session's. */
static char *path_of(const struct cgroup_tree *tree, uint64_t serial, const char *file, char out[PATH_BYTES])
{
    if (cgroup_tree_tells_commands_apart(tree))
        snprintf(out, PATH_BYTES, "./%s/" COMMAND_CGROUP_FORMAT "/%s", tree->name, serial, file);
    else
        snprintf(out, PATH_BYTES, "./%s/%s", tree->name, file);
    return out;
}

/* The pids that a pause on v1 holds, or NULL if it may be any. /proc would not do: it speaks for one thread alone. */
static const char *list_frozen(const struct cgroup_place *place, uint64_t serial)
{
    static char text[64 * KIB];
    const struct cgroup_tree *tree = cgroup_tree_for(place, CGROUP_FREEZER);
    char path[PATH_BYTES];

    if (kernel_file_read(views.cgroups, path_of(tree, serial, "freezer.state", path), text, sizeof text) > 0 &&
        strcmp(text, "THAWED\n") == 0)
        return "";
    return kernel_file_read(views.cgroups, path_of(tree, serial, "cgroup.procs", path), text, sizeof text) < 0 ? NULL
                                                                                                               : text;
}

/* On v1 nothing can fork once the limit is 0, so the list only shrinks. It is opened anew, or it would be stale. */
bool command_kill(const struct sandbox *sandbox, uint64_t serial, const struct cgroup_switches *switches)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;
    char path[PATH_BYTES], line[32];
    bool found = false;

    path_of(cgroup_tree_for(place, CGROUP_PIDS), serial, "cgroup.procs", path);
    flip(switches->stop, place->version == 2 ? "1" : "0");
    int list = openat(views.cgroups, path, O_RDONLY | O_CLOEXEC);
    if (list < 0)
        return errno != ENOENT && errno != ENODEV;
    FILE *members = must(fdopen(list, "r"));
    /* Moving a process takes a lock that all of the host's forks need, so it is done only where it must be. */
    const char *frozen = place->version == 1 ? list_frozen(place, serial) : "";
    for (; fgets(line, sizeof line, members); found = true) {
        line[strcspn(line, "\n")] = '\0';
        pid_t process = (pid_t)strtol(line, NULL, 10);
        if (place->version != 1 || process <= 1 || kill(process, SIGKILL) < 0)
            continue;
        /* Again after the move, in case the pid has become another's in between: nothing may live on outside. */
        if ((!frozen || list_has(frozen, line)) && flip(switches->thaw, line))
            kill(process, SIGKILL);
    }
    (void)fclose(members);
    return found;
}
