#include "daemon/core/capacity/cpus.h"

#include "daemon/config/cores.h"

struct cpu_counts cpus_count(const struct cpu_holds *holds, const char *key_id)
{
    uint32_t all = (uint32_t)CPU_COUNT(pinnable_cores());
    struct cpu_counts counts = { all, 0, all };
    const struct cpu_hold *hold;

    LIST_FOREACH(hold, holds, link) {
        uint32_t count = (uint32_t)CPU_COUNT(&hold->cpus);
        uint32_t own = strcmp(hold->key_id, key_id) == 0 ? count : 0;

        counts.free -= count;
        counts.of_key += own;
        counts.of_keys_sessions += hold->is_lasting ? own : 0;
        counts.free_of_sessions -= hold->is_lasting ? count : 0;
    }
    return counts;
}

/* From the top, since the first processor tends to get the interrupts. */
void cpus_take(struct cpu_holds *holds, struct cpu_hold *hold, const char *key_id, uint32_t count)
{
    cpu_set_t free = *pinnable_cores();
    const struct cpu_hold *other;

    if (count == 0)
        return;
    LIST_FOREACH(other, holds, link)
        CPU_XOR(&free, &free, &other->cpus);
    for (int cpu = CPU_SETSIZE - 1; cpu >= 0 && count > 0; cpu--) {
        if (CPU_ISSET(cpu, &free)) {
            CPU_SET(cpu, &hold->cpus);
            count--;
        }
    }
    hold->key_id = key_id;
    LIST_INSERT_HEAD(holds, hold, link);
}

void cpus_give_back(struct cpu_hold *hold)
{
    if (hold->key_id)
        LIST_REMOVE(hold, link);
    *hold = (struct cpu_hold){ 0 };
}

void cpus_into_spec(const struct cpu_hold *hold, struct sandbox_spec *spec)
{
    spec->cpus = hold->cpus;
    spec->keeps_cpus = hold->key_id || cores_are_reserved();
}
