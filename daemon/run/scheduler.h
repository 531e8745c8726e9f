/* Who runs next. Each key has a queue of its own, and a free place goes to the key that has the fewest runs. */
#pragma once

#include "daemon/run/run.h"

/* A key's part of the daemon, for as long as it has a run. */
struct share {
    TAILQ_ENTRY(share) link; /* the one served longest ago comes first */
    char key_id[SHA256_HEX_BYTES];
    TAILQ_HEAD(run_queue, run) queue;
    uint32_t running, queued;
    uint64_t waiting_bytes;
};

struct scheduler {
    struct daemon *daemon;
    TAILQ_HEAD(, share) shares;
    uint32_t running, queued;
    uint64_t waiting_bytes;
    struct event *wake;
};

struct scheduler *scheduler_new(struct daemon *daemon);
void scheduler_free(struct scheduler *scheduler);

/* Starts the run, queues it, or refuses it as BUSY. */
void scheduler_add(struct run *run);
void scheduler_remove(struct run *run);

/* Counts more memory against a queued run. */
int scheduler_charge(struct run *run, uint64_t bytes, struct error *error);

/* Something has changed that may let a queued run start. */
void scheduler_wake(struct scheduler *scheduler);
