/* A command, with a sandbox that ends with it or in a session. It takes a place in the queue, and goes on record. */
#pragma once

#include "daemon/core/run/runs.h"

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

/* For a run that its sink holds. It may be refused yet. Of a pair, one is held for both. */
void run_release(struct run *run);

/* NULL unless it is queued or running. */
struct run *run_find(const struct runs *runs, const char *id);

/* Whether input_add may follow with that many bytes. While the run is queued, they count against the queue. */
int run_accept_input(struct run *run, size_t size, struct error *error);
