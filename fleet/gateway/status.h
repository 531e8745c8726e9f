/* What a gateway tells of the fleet: `hello`, `status` and `metrics`. */
#pragma once

#include "fleet/gateway/job.h"

struct json_object *status_hello(const struct jobs *jobs, uint64_t home);
struct json_object *status_report(const struct jobs *jobs, const struct clients *clients, uint64_t after);
struct json_object *status_metrics(const struct jobs *jobs, const struct clients *clients);
