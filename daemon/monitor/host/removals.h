/* Removes cgroups on a thread, several at a time. That is a third of what a run would cost the monitor's loop. */
#pragma once

#include "daemon/common/chore.h"
#include "proto/kernel/cgroup.h"

#include <sys/queue.h>

struct removal {
    STAILQ_ENTRY(removal) link;
    struct cgroup_place place;
    void *owner;
    int errnum;
};

struct removals {
    void (*done)(void *owner, int errnum); /* on the loop; 0 if the cgroup is gone */
    STAILQ_HEAD(, removal) waiting, taken; /* only the thread touches the second, while it is at work */
    bool hurries;
    struct event *gathering;
    struct chore chore;
};

void removals_init(struct removals *removals, struct event_base *base, void (*done)(void *owner, int errnum));

/* The owner must stay until `done`. */
void removals_add(struct removals *removals, const struct cgroup_place *place, void *owner);

/* From now on none waits for others to gather, since whoever stops the daemon is waiting. */
void removals_hurry(struct removals *removals);

/* Waits for the thread. No `done` comes afterwards. */
void removals_clear(struct removals *removals);
