/* A command, with a sandbox that ends with it or in a session. It takes a place in the queue, and goes on record. */
#pragma once

#include "daemon/core/audit/audit.h"
#include "daemon/core/capacity/scheduler.h"
#include "daemon/core/command/command.h"
#include "daemon/core/image/job.h"
#include "daemon/core/run/histogram.h"
#include "daemon/core/sandbox/pool.h"
#include "daemon/core/session/session.h"

struct run {
    TAILQ_ENTRY(run) link;
    struct runs *runs;
    struct sandbox *sandbox; /* NULL while it is queued */
    struct command command;
    struct job job;
    bool has_job; /* a command that waits gives it up at release */
    struct session_member member;
    struct lease lease;
    struct image_job *image_job; /* NULL for a tenant's task */
    struct pair *pair;           /* NULL unless it is one of two */
    struct replay_entry *entry;
    char program[64]; /* argv[0], cut and made printable */
    uint64_t number;  /* in order of admission, from 1 */
    uint64_t admitted_us, started_us;
};

/* All runs, from admission to answer, and what they draw on. */
struct runs {
    struct admission admission;
    struct audit *audit;
    const struct sandbox_source *source;
    struct pool *pool;
    struct sessions *sessions;
    struct scheduler *scheduler;
    struct catalog *catalog;

    TAILQ_HEAD(, run) all;
    uint64_t admitted;
    uint64_t outcomes[OUTCOME_COUNT];
    struct histogram launch, queue_wait;
};

/* For the scheduler that `runs` is given. */
extern const struct job_handlers run_job_handlers;

/*
 * A refusal is put on record. With REPLAYED, *earlier is the entry of the request's first admission. `crowded` says
 * that the request came through a spare connection, which is only for a key that has no other run.
 */
struct run *run_admit(struct runs *runs, struct opened *envelope, uid_t peer_uid, bool crowded, struct sink sink,
                      const struct replay_entry **earlier, struct error *error);

/* Follows run_admit, unless command_refuse does. From here on the sink gets the answer, perhaps at once, and the run
 * frees itself. */
void run_enqueue(struct run *run);

/* NULL unless it is queued or running. */
struct run *run_find(const struct runs *runs, const char *id);

/* Whether input_add may follow with that many bytes. While the run is queued, they count against the queue. */
int run_accept_input(struct run *run, size_t size, struct error *error);
