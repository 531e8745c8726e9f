#include "daemon/config/cores.h"

uint32_t online_cores(void)
{
    static long cores;

    if (cores < 1)
        cores = sysconf(_SC_NPROCESSORS_ONLN);
    return cores < 1 ? 1 : (uint32_t)cores;
}

static cpu_set_t pinnable;
static bool are_reserved;

/* The kernel leaves out of a set those that are offline or outside our cpuset. */
static bool move_to(const cpu_set_t *wanted)
{
    cpu_set_t seen;

    return sched_setaffinity(0, sizeof *wanted, wanted) == 0 && sched_getaffinity(0, sizeof seen, &seen) == 0 &&
           CPU_EQUAL(&seen, wanted);
}

int cores_reserve(const cpu_set_t *reserved, struct error *error)
{
    cpu_set_t rest, both;

    /* With more processors than a set holds, none can be pinned. */
    if (sched_getaffinity(0, sizeof pinnable, &pinnable) < 0)
        CPU_ZERO(&pinnable);
    are_reserved = CPU_COUNT(reserved) > 0;
    if (!are_reserved)
        return 0;
    CPU_AND(&both, &pinnable, reserved);
    CPU_XOR(&rest, &pinnable, &both);
    if (!move_to(reserved))
        return error_invalid(
            error, "reserved_cpus: some of them are missing, offline or outside the daemon's cpuset; it runs on %.200s",
            cpus_text(&pinnable));
    if (!move_to(&rest))
        return error_invalid(error,
                             "reserved_cpus: leaves the daemon no processor; keep at least one of %.200s out of it",
                             cpus_text(&pinnable));
    pinnable = *reserved;
    return 0;
}

bool cores_are_reserved(void)
{
    return are_reserved;
}

const cpu_set_t *pinnable_cores(void)
{
    return &pinnable;
}
