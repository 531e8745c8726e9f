/* Which sandbox has which processors to itself. */
#pragma once

#include "proto/messages/plan.h"

#include <sys/queue.h>

/* It starts as zeros. */
struct cpu_hold {
    LIST_ENTRY(cpu_hold) link;
    const char *key_id; /* borrowed; NULL while it holds none */
    bool is_lasting;    /* a session's, which is not worth waiting for */
    cpu_set_t cpus;
};

LIST_HEAD(cpu_holds, cpu_hold);

struct cpu_counts {
    uint32_t free, of_key;
    uint32_t free_of_sessions, of_keys_sessions;
};

struct cpu_counts cpus_count(const struct cpu_holds *holds, const char *key_id);
/* That many must be free. */
void cpus_take(struct cpu_holds *holds, struct cpu_hold *hold, const char *key_id, uint32_t count);
void cpus_give_back(struct cpu_hold *hold);
void cpus_into_spec(const struct cpu_hold *hold, struct sandbox_spec *spec);
