/* Joins a connection's sockets to a `struct talk`, or only watches it for stand-ins. As for `struct secret_calls`. */
#pragma once

#include "proxy/connection.h"

void inspection_take(struct connection *connection, const struct destination *hello);
bool inspection_step(struct connection *connection);
void inspection_watch_head(struct connection *connection, const void *data, size_t size);
void inspection_watch(struct connection *connection, const struct body *body, const void *data, size_t size);
void inspection_forget(struct connection *connection);
