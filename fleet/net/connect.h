/* Connecting to NATS, with TLS and credentials, and saying why that failed. */
#pragma once

#include "proto/json/json.h"

#include <nats/nats.h>

/* `options` holds the flags. `on_closed` is called, on another thread, if libnats stops trying to reconnect. */
int nats_connect(struct json_object *options, const char *name, natsConnectionHandler on_closed, void *context,
                 natsConnection **out, struct error *error);

/* The server's URL without any password, which the caller frees. NULL while there is no connection. */
char *nats_server_name(natsConnection *connection);
