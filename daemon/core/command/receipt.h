/* The daemon's signed statement of what ran, under which controls, and what came out. */
#pragma once

#include "daemon/core/command/command.h"

/* An envelope, for a result that lacks nothing else. */
struct json_object *receipt_sign(const struct command *command, struct json_object *result,
                                 const struct private_key *key);
