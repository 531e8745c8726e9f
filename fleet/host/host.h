/* `fleet host`: joins a daemon to NATS, as an ordinary client of its socket. */
#pragma once

#include "proto/base/events.h"
#include "proto/json/json.h"

int host_run(struct event_base *base, struct json_object *options, struct error *error);
