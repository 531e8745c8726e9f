#include "launcher/supervisor/usage.h"

#include "launcher/supervisor/views.h"
#include "proto/kernel/kernel_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define STAT_UTIME 14

static bool has_cgroup(const struct sandbox *sandbox)
{
    return sandbox->cgroup.figures[FIGURE_CPU_US] >= 0;
}

/* With no figure there is no true verdict to give, and the daemon reports the run as lost. */
static uint64_t figure(const struct sandbox *sandbox, enum cgroup_figure which)
{
    uint64_t value = 0;

    if (has_cgroup(sandbox) &&
        cgroup_figure_read(&sandbox->plan.cgroup, which, sandbox->cgroup.figures[which], &value) < 0)
        _exit(EXIT_FAILURE);
    return value;
}

/* Its own time and that of the children it has reaped. */
static uint64_t process_ticks(int proc, const char *pid)
{
    char path[NAME_MAX + sizeof "/stat"];
    char text[1024];
    uint64_t ticks = 0;

    snprintf(path, sizeof path, "%s/stat", pid);
    char *at = kernel_file_read(proc, path, text, sizeof text) < 0 ? NULL : kernel_stat_field(text, STAT_UTIME);
    for (int i = 0; at && i < 4; i++)
        ticks += strtoull(at, &at, 10);
    return ticks;
}

static uint64_t processes_cpu_us(void)
{
    struct rusage reaped = { 0 };
    uint64_t ticks = 0;

    DIR *proc = fdopendir(openat(views.proc, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const struct dirent *entry; proc && (entry = readdir(proc));)
        if (strtol(entry->d_name, NULL, 10) > 1)
            ticks += process_ticks(dirfd(proc), entry->d_name);
    if (proc)
        closedir(proc);
    getrusage(RUSAGE_CHILDREN, &reaped);
    return ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK) +
           (uint64_t)((reaped.ru_utime.tv_sec + reaped.ru_stime.tv_sec) * 1000000 + reaped.ru_utime.tv_usec +
                      reaped.ru_stime.tv_usec);
}

uint64_t usage_cpu_us(const struct sandbox *sandbox)
{
    return has_cgroup(sandbox) ? figure(sandbox, FIGURE_CPU_US) : processes_cpu_us();
}

uint64_t usage_rss_peak(void)
{
    struct rusage reaped = { 0 };

    getrusage(RUSAGE_CHILDREN, &reaped);
    return (uint64_t)reaped.ru_maxrss * KIB;
}

uint64_t usage_memory_peak(const struct sandbox *sandbox)
{
    return has_cgroup(sandbox) ? figure(sandbox, FIGURE_MEMORY_PEAK_BYTES) : usage_rss_peak();
}

uint64_t usage_forks_refused(const struct sandbox *sandbox)
{
    return figure(sandbox, FIGURE_FORKS_REFUSED);
}

/* A cgroup above that runs out is announced to the parent first and then to ours, hence the order of reading. */
static bool ran_out_on_v1(const struct sandbox *sandbox)
{
    static uint64_t totals[OOM_SCOPE_COUNT];

    if (sandbox->cgroup.oom_events[OOM_OWN] < 0)
        return true;
    for (int scope = OOM_OWN; scope >= OOM_PARENT; scope--) {
        uint64_t count;
        if (read(sandbox->cgroup.oom_events[scope], &count, sizeof count) == sizeof count)
            totals[scope] += count;
    }
    return totals[OOM_OWN] > totals[OOM_PARENT];
}

/* This count, in the same file as the kills, goes to the cgroup whose limit it was and to none below. */
static bool ran_out_on_v2(const struct sandbox *sandbox)
{
    uint64_t count;

    if (kernel_fd_number(sandbox->cgroup.figures[FIGURE_OOM_KILLS], "oom ", &count) < 0)
        _exit(EXIT_FAILURE);
    return count > 0;
}

uint64_t usage_session_ooms(const struct sandbox *sandbox)
{
    uint64_t count = 0;

    if (sandbox->kind == KIND_COMMAND && sandbox->plan.cgroup.version == 2 &&
        kernel_fd_number(sandbox->cgroup.oom_events[OOM_OWN], "oom ", &count) < 0)
        _exit(EXIT_FAILURE);
    return count;
}

/* Neither the peak nor the number of times at the limit says whose limit it was: page cache reaches both. */
enum memory_kill usage_memory_kill(const struct sandbox *sandbox, uint64_t session_ooms)
{
    if (figure(sandbox, FIGURE_OOM_KILLS) == 0)
        return MEMORY_KILL_NONE;
    bool ran_out = sandbox->plan.cgroup.version == 2 ? ran_out_on_v2(sandbox) : ran_out_on_v1(sandbox);
    return ran_out || usage_session_ooms(sandbox) > session_ooms ? MEMORY_KILL_AT_LIMIT : MEMORY_KILL_FROM_OUTSIDE;
}

bool usage_scratch_is_full(void)
{
    struct statvfs scratch;
    return fstatvfs(views.scratch, &scratch) == 0 && (scratch.f_bavail == 0 || scratch.f_favail == 0);
}
