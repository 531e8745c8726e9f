/* The configuration in force, as operators see it. */
#pragma once

#include "daemon/core/rpc/server.h"

/* One page of the keys whose ids sort after `after`, each with its grant. */
struct json_object *keys_report(const struct config *config, const char *after);

/* Adds `config` to the answer to `status`. */
void keys_describe_config(struct json_object *status, const struct server *server);
