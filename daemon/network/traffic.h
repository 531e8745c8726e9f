/* What a result says about the network. */
#pragma once

#include "daemon/network/proxy.h"

/* Adds `network`, the proxy's measurements to `controls` and its refusals to `denied`. The proxy must be dead. */
void network_into_result(const struct box *box, const struct scope *scope, struct json_object *result);

/* The same for a stats alone, which may hold any bytes. Returns false if some of it had to be left out. */
bool stats_into_result(const struct proxy_stats *stats, struct json_object *network, struct json_object *denied);
