/* Work that would hold up a loop, done on a thread that lives no longer than it takes. */
#pragma once

#include "proto/base/events.h"

#include <pthread.h>

struct chore {
    void (*work)(void *context); /* on the thread */
    void (*done)(void *context); /* on the loop, afterwards */
    void *context;

    bool busy; /* from chore_start until just before `done` */
    bool has_thread;
    pthread_t thread;
    int ended[2];
    struct event *ending;
};

/* The first three fields are already filled in. */
void chore_init(struct chore *chore, struct event_base *base);

/* Not while it is busy. `done` never comes from within this call. */
void chore_start(struct chore *chore);

/* Waits for any work to end. Its `done` still follows, from the loop. */
void chore_wait(struct chore *chore);

/* Waits for any work to end, and leaves out its `done`. */
void chore_clear(struct chore *chore);
