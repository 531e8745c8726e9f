/* From a line to the method that it calls. */
#pragma once

#include "daemon/core/connection/connection.h"

/* The context of the connections is a `struct server`. */
extern const struct connection_handlers rpc_handlers;
