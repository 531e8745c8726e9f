/* The answers that a gateway gives for a host that cannot, and what it notes of those that hosts give. */
#pragma once

#include "fleet/wire/call.h"

/* The result of a run whose host went before it could tell how that ended. Nobody can sign a receipt for it. */
struct json_object *answer_lost_result(const struct signed_part *request, const char *cgroup);

/* The `data` of REPLAYED, for the same. */
struct json_object *answer_lost_data(void);

/* The index in outcome_names of a result's outcome, or -1. It parses nothing, since a result may be large. */
int answer_outcome(struct text answer);
/* The reason of a parsed refusal, or -1. */
int answer_reason_number(struct json_object *answer);
