/* What READY said, as the result's `controls`. */
#pragma once

#include "proto/json/json.h"
#include "proto/messages/report.h"

/* 0 if there is no such number. */
uint64_t measured_number(const struct ready *ready, enum control_id control, const char *key);

/* `proxy` and `image` may be NULL. The objects within are shared with other results, and must not be changed. */
struct json_object *measured_to_json(const struct ready *ready, const struct ready *proxy, const char *image);
