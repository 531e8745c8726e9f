/* What READY said, as the result's `controls`. */
#pragma once

#include "proto/json/json.h"
#include "proto/messages/report.h"

/* 0 if there is no such number. */
uint64_t measured_number(const struct ready *ready, enum control_id control, const char *key);

/* `proxy` may be NULL. */
struct json_object *measured_to_json(const struct ready *ready, const struct ready *proxy);
