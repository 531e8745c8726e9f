/* What a result says about the network. */
#pragma once

#include "daemon/core/sandbox/sandbox.h"

/* Adds `network`, and the proxy's refusals to `denied`. A run's proxy must be dead. */
void network_into_result(const struct sandbox *sandbox, const struct scope *scope, struct json_object *result);

/* The same for the statistics alone, which may hold any bytes. Returns false if some of it had to be left out. */
bool stats_into_result(const struct proxy_stats *stats, const struct scope *scope, struct json_object *network,
                       struct json_object *denied);
/* Adds `secrets` for all of a session's sandbox, which may be NULL. Its processes also send between commands. */
void secrets_into_closing(const struct sandbox *sandbox, const struct scope *scope, struct json_object *closing);
