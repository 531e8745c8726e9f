/* What a run holds, and what all runs share. */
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
    struct event *hold_timeout;  /* NULL unless it is held */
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
