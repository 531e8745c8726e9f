#include "daemon/monitor/sandbox/inspector.h"

static void inspect(void *context)
{
    struct inspector *inspector = context;

    inspector->status = inspect_ready(&inspector->family, inspector->ready, &inspector->error);
}

static void on_inspected(void *context)
{
    struct inspector *inspector = context;
    void *owner = inspector->owner;

    inspector->owner = NULL;
    if (owner)
        inspector->done(owner, inspector->status, &inspector->error);
}

void inspector_init(struct inspector *inspector, struct event_base *base,
                    void (*done)(void *owner, int status, struct error *error))
{
    *inspector = (struct inspector){ done, .chore = { inspect, on_inspected, inspector } };
    chore_init(&inspector->chore, base);
}

void inspector_start(struct inspector *inspector, void *owner, const struct family *family, const struct ready *ready)
{
    inspector->owner = owner;
    inspector->family = *family;
    inspector->ready = ready;
    chore_start(&inspector->chore);
}

void inspector_forget(struct inspector *inspector, const void *owner)
{
    if (inspector->owner != owner)
        return;
    chore_wait(&inspector->chore);
    inspector->owner = NULL;
}
