/* The `config` of a daemon's status: its keys, the last reload and the warnings. */
#pragma once

#include "proto/json/json.h"

void print_config(struct json_object *config);
