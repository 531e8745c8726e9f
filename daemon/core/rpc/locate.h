/* The method `locate`, by which a fleet finds the host that has a key's session or image. */
#pragma once

#include "daemon/core/connection/reply.h"

int call_locate(struct call *call, struct json_object *params, struct error *error);
