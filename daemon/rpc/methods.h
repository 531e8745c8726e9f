/* From a line to the method that it calls. */
#pragma once

#include "daemon/rpc/connection.h"

void methods_dispatch(struct connection *connection, const char *line, size_t size);
