/* One answer from those of every host, for `list`, `images` and `remove`. */
#pragma once

#include "fleet/gateway/survey.h"
#include "fleet/wire/call.h"

/*
 * Returns an object with `result` or `error`, which the caller owns, or NULL if no host answered. `listed` holds the
 * ids of the sessions on earlier pages, and gets this page's.
 */
struct json_object *merge_answers(const struct survey *survey, enum action_kind action, struct json_object *listed);
