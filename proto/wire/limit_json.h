/* The "limits" object of requests, grants and results. */
#pragma once

#include "proto/json/json.h"
#include "proto/scope/limit.h"

/* Reads a "limits" object; NULL is an empty one. `spelled` also takes "2s" and "256M", as people write them. */
int limits_from_json(struct json_object *object, const char *where, bool spelled, struct limits *out,
                     struct error *error);
/* Leaves out what is LIMIT_UNSET or LIMIT_NONE. */
struct json_object *limits_to_json(const struct limits *limits);
