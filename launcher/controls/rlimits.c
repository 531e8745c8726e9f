/* Per-process limits, soft and hard alike, and the processors. */
#include "launcher/controls/control.h"
#include "launcher/controls/processors.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>

static const struct {
    int resource;
    const char *key;
} resources[] = {
    { RLIMIT_AS, "address_space_bytes" }, { RLIMIT_CPU, "cpu_seconds" },          { RLIMIT_NOFILE, "open_files" },
    { RLIMIT_FSIZE, "file_bytes" },       { RLIMIT_STACK, "stack_bytes" },        { RLIMIT_NPROC, "processes" },
    { RLIMIT_CORE, "core_bytes" },        { RLIMIT_RTPRIO, "realtime_priority" }, { RLIMIT_NICE, "nice_raise" },
};

/*
 * A session's init keeps what it has, for its commands to lower. A command's cgroup counts its processes, and a server
 * that it leaves behind must outlast its CPU time.
 */
static bool is_limited(const struct sandbox *sandbox, int resource)
{
    if (sandbox->kind == KIND_SESSION)
        return resource == RLIMIT_CORE || resource == RLIMIT_RTPRIO || resource == RLIMIT_NICE;
    return sandbox->kind == KIND_RUN || (resource != RLIMIT_CPU && resource != RLIMIT_NPROC);
}

static rlim_t wanted(const struct sandbox *sandbox, int resource)
{
    const uint64_t *limits = sandbox->limits.of;
    bool has_cgroup = sandbox->plan.cgroup.version != 0;

    switch (resource) {
    case RLIMIT_AS:
        return MIN(limits[LIMIT_ADDRESS_SPACE_BYTES], has_cgroup ? LIMIT_NONE : limits[LIMIT_MEMORY_BYTES]);
    case RLIMIT_CPU: /* well behind the supervisor's exact count, since this one goes by ticks, which can run ahead */
        return 2 * howmany(limits[LIMIT_CPU_MS], 1000) + 1;
    case RLIMIT_NOFILE:
        return limits[LIMIT_OPEN_FILES];
    case RLIMIT_FSIZE:
        return limits[LIMIT_FILE_BYTES];
    case RLIMIT_STACK:
        return limits[LIMIT_STACK_BYTES];
    case RLIMIT_NPROC: /* one is the supervisor; one more lets the cgroup refuse first, because it keeps count */
        return limits[LIMIT_PROCESSES] + 1 + has_cgroup;
    default:
        return 0;
    }
}

static int apply(struct sandbox *sandbox)
{
    _Static_assert(RLIM_INFINITY == LIMIT_NONE, "no limit must mean the same to the kernel");

    for (size_t i = 0; i < COUNT(resources); i++) {
        rlim_t value = wanted(sandbox, resources[i].resource);
        if (is_limited(sandbox, resources[i].resource) &&
            setrlimit(resources[i].resource, &(struct rlimit){ value, value }) < 0)
            return fail(sandbox, "ask for less, or raise the daemon's own hard limit", "setting %s to %" PRIu64,
                        resources[i].key, (uint64_t)value);
    }
    return 0;
}

static int measure(struct sandbox *sandbox)
{
    for (size_t i = 0; i < COUNT(resources); i++) {
        struct rlimit seen;
        rlim_t value = wanted(sandbox, resources[i].resource);
        if (!is_limited(sandbox, resources[i].resource))
            continue;
        if (getrlimit(resources[i].resource, &seen) < 0 || seen.rlim_cur != value || seen.rlim_max != value)
            return mismatch(sandbox, "the limit on %s is not what was asked for", resources[i].key);
        if (seen.rlim_max != RLIM_INFINITY)
            note_number(sandbox, resources[i].key, seen.rlim_max);
    }
    /* The limits keep a priority from being raised, and do nothing about one that was inherited. */
    int policy = sched_getscheduler(0);
    if (policy == SCHED_FIFO || policy == SCHED_RR || getpriority(PRIO_PROCESS, 0) < 0)
        return mismatch(sandbox, "the workload has a raised priority");
    return processors_measure(sandbox);
}

const struct control control_rlimits = {
    .id = CONTROL_RLIMITS,
    .apply = { [STAGE_BUILD] = processors_show, [STAGE_CONFINE] = processors_pin, [STAGE_SELF_LIMIT] = apply },
    .measure = { [PROCESS_WORKLOAD] = measure },
};
