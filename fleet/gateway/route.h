/* Gets each job to the host that should have it, and to another if that one declines it or dies. */
#pragma once

#include "fleet/gateway/job.h"

/* The first four fields of `set` are filled in. */
void routing_start(struct jobs *set);
/* Something has changed that may let a job go on. */
void routing_wake(void *set);
/* Once a second. */
void routing_review(struct jobs *set);
/* Refuses the jobs that no host has yet, and all later ones. */
void routing_drain(struct jobs *set);

size_t routing_max_queued(const struct jobs *set);

void route_new(struct job *job);
/* It may end the job. */
void route_cancel(struct job *job, struct json_object *params);
