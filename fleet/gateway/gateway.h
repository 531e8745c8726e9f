/* `fleet gateway`: the whole fleet behind one socket. It holds no key, and nothing that a restart would lose. */
#pragma once

#include "proto/base/events.h"
#include "proto/json/json.h"

int gateway_run(struct event_base *base, struct json_object *options, struct error *error);
