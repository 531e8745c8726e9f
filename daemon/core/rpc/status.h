/* What the daemon says about itself. */
#pragma once

#include "daemon/core/rpc/server.h"

struct json_object *status_hello(const struct server *server);
struct json_object *status_report(const struct server *server);
