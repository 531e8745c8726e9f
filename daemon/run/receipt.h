/* The daemon's signed statement of what ran, under which controls, and what came out. */
#pragma once

#include "daemon/run/run.h"

/* An envelope, for a result that lacks nothing else. */
struct json_object *receipt_sign(const struct run *run, struct json_object *result);
