#include "daemon/monitor/host/removals.h"

#define GATHER_MS 20

static void remove_taken(void *context)
{
    struct removals *removals = context;
    struct removal *removal;

    STAILQ_FOREACH(removal, &removals->taken, link)
        removal->errnum = cgroup_remove(&removal->place) < 0 ? errno : 0;
}

static void gather(struct removals *removals)
{
    if (!STAILQ_EMPTY(&removals->waiting) && !removals->chore.busy && !evtimer_pending(removals->gathering, NULL))
        timer_start(removals->gathering, removals->hurries ? 0 : GATHER_MS);
}

void removals_hurry(struct removals *removals)
{
    removals->hurries = true;
    event_del(removals->gathering);
    gather(removals);
}

static void on_removed(void *context)
{
    struct removals *removals = context;

    for (struct removal *removal; (removal = STAILQ_FIRST(&removals->taken)); free(removal)) {
        STAILQ_REMOVE_HEAD(&removals->taken, link);
        removals->done(removal->owner, removal->errnum);
    }
    gather(removals);
}

static void on_gathered(EVENT_ARGUMENTS(context))
{
    struct removals *removals = context;

    STAILQ_CONCAT(&removals->taken, &removals->waiting);
    chore_start(&removals->chore);
}

void removals_init(struct removals *removals, struct event_base *base, void (*done)(void *owner, int errnum))
{
    *removals = (struct removals){ done, .gathering = must(evtimer_new(base, on_gathered, removals)),
                                   .chore = { remove_taken, on_removed, removals } };
    STAILQ_INIT(&removals->waiting);
    STAILQ_INIT(&removals->taken);
    chore_init(&removals->chore, base);
}

void removals_add(struct removals *removals, const struct cgroup_place *place, void *owner)
{
    struct removal *removal = must(malloc(sizeof *removal));

    *removal = (struct removal){ .place = *place, .owner = owner };
    STAILQ_INSERT_TAIL(&removals->waiting, removal, link);
    gather(removals);
}

void removals_clear(struct removals *removals)
{
    chore_clear(&removals->chore);
    event_free(removals->gathering);
}
