/*
 * Who runs next. Each key has a queue of its own, and a free place goes to the key that has the fewest running.
 * Processors have a line of their own, which a key's next job joins if it is pinned.
 */
#pragma once

#include "daemon/core/capacity/budget.h"
#include "daemon/core/capacity/cpus.h"
#include "proto/base/events.h"

#include <sys/queue.h>

/* Something that needs a place. It starts as { .owner = ... }. */
struct job {
    void *owner;
    TAILQ_ENTRY(job) link;
    struct share *share;
    uint64_t waiting_bytes; /* what it takes of the queue's memory */
    uint64_t arrived;       /* in the scheduler's ticks */
    bool in_session;        /* it needs no new sandbox, and a task could hold up its start */
    uint32_t cpus;          /* how many it needs to itself */
    struct job *partner;    /* of a pair, until they start */
    bool follows;           /* it is added before its partner, and starts when that does */
    bool running, building;
    struct cpu_hold hold;
};

/* Each is given a job's owner. `refuse` must end in scheduler_remove, and `start` may. */
struct job_handlers {
    bool (*may_start)(void *owner);
    void (*start)(void *owner);
    void (*refuse)(void *owner, const struct error *error);
    bool (*key_is_behind)(void *owner); /* in reading its answers */
};

/* A key's part of the daemon, for as long as it has a job. */
struct share {
    TAILQ_ENTRY(share) link; /* the one that has waited longest comes first */
    char key_id[SHA256_HEX_BYTES];
    TAILQ_HEAD(job_queue, job) queue;
    uint32_t running, queued, queued_in_sessions;
    uint32_t building; /* of those that are running: not released yet */
    uint64_t waiting_bytes;
    uint64_t last_pinned; /* the tick at which it was last given processors */
    uint32_t places;      /* the most that it may run since an overload; 0 if there has been none */
};

struct scheduler {
    const struct config *config;
    const struct budget *budget;
    const struct job_handlers *handlers;
    uint32_t max_building; /* for each key */
    TAILQ_HEAD(, share) shares;
    uint32_t running, queued;
    struct cpu_holds holds;
    uint64_t waiting_bytes;
    uint64_t overloads;
    uint64_t ticks; /* puts arrivals and starts in order */
    struct event *wake, *recovery;
};

struct scheduler *scheduler_new(struct event_base *base, const struct config *config, const struct budget *budget,
                                const struct job_handlers *handlers, uint32_t max_building);
void scheduler_free(struct scheduler *scheduler);

/* Starts the job, queues it at a cost of `bytes`, or refuses it or another as BUSY. */
void scheduler_add(struct scheduler *scheduler, struct job *job, const char *key_id, uint64_t bytes);
void scheduler_remove(struct scheduler *scheduler, struct job *job);

/* The job's sandbox is built. */
void scheduler_note_release(struct scheduler *scheduler, struct job *job);

/*
 * The running job was ended for its key's memory, and a queued one in its place would meet the same end. The key loses
 * that place, and gets places back one at a time.
 */
void scheduler_note_overload(struct scheduler *scheduler, const struct job *job);

/* Counts more memory against a job, if it is still queued. */
int scheduler_charge(struct scheduler *scheduler, struct job *job, uint64_t bytes, struct error *error);

/* For a session, which does not queue: refuses as BUSY unless they are free, and no job waits for them. */
int scheduler_take_cpus(struct scheduler *scheduler, struct cpu_hold *hold, const char *key_id, uint32_t count,
                        struct error *error);
void scheduler_give_back_cpus(struct scheduler *scheduler, struct cpu_hold *hold);

/* The most that run at once. Unless the operator has set max_running, half as many again are kept for idle keys. */
uint32_t scheduler_places(const struct settings *settings);

/* Whether the key has a job, running or queued. */
bool scheduler_has_key(const struct scheduler *scheduler, const char *key_id);

/* Something has changed that may let a queued job start. */
void scheduler_wake(struct scheduler *scheduler);
