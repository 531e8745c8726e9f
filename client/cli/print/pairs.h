/* A JSON object as one line of NAME=VALUE, such as a control's measured values. */
#pragma once

#include "proto/json/json.h"

/* A string bare, null as "none", and anything else as JSON. Borrowed from `value`. */
const char *value_text(struct json_object *value);

void print_pairs(const char *lead, const char *title, struct json_object *object);
