/* Makes the monitor's check of one run on a thread, while the loop sees to others. It is half of the loop's work. */
#pragma once

#include "daemon/common/chore.h"
#include "daemon/monitor/sandbox/inspect.h"

struct inspector {
    void (*done)(void *owner, int status, struct error *error); /* on the loop, with what inspect_ready gave */
    void *owner;
    struct chore chore;

    /* The thread's, while it is at work. */
    struct family family;
    const struct ready *ready;
    int status;
    struct error error;
};

void inspector_init(struct inspector *inspector, struct event_base *base,
                    void (*done)(void *owner, int status, struct error *error));

/* Not while `chore.busy`, and not for a command. The family's descriptors and `ready` must stay until it is over. */
void inspector_start(struct inspector *inspector, void *owner, const struct family *family, const struct ready *ready);

/* If the check is that owner's, waits for its end and leaves out `done`. */
void inspector_forget(struct inspector *inspector, const void *owner);
