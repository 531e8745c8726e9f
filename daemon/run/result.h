/* The result of a released run. */
#pragma once

#include "daemon/run/run.h"

/* Brings together what the supervisor said, if anything, and what the daemon did, in run->verdict. */
void result_conclude(struct run *run);

struct json_object *result_build(struct run *run);
