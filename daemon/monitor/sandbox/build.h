/* From the core's request for a sandbox to its refusal, or to the hand-over of a sandbox that has passed every check.
 */
#pragma once

#include "daemon/monitor/sandbox/sandbox.h"

/* Each follows the request of that name. Its spec or limits are already in `sandbox`. */
void build_launch(struct sandbox *sandbox, const struct launch_request *launch);
void build_join(struct sandbox *sandbox, uint64_t session);
void build_prepare(struct sandbox *sandbox);

/* For the inspector. */
void build_note_inspected(void *context, int status, struct error *error);

/* Goes on with those of a `struct sandboxes` that wait for the system tree. */
void build_resume(void *context);
