/* The daemon's figures in Prometheus text format. No label comes from a client. */
#pragma once

#include "daemon/core/rpc/server.h"

struct json_object *metrics_report(const struct server *server);
