/* The fields "hide", "protect" and "guard", which a scope and a grant both have. */
#pragma once

#include "proto/json/json.h"
#include "proto/scope/path_rule.h"

/*
 * Packs them into `out`, which the caller frees, each with `origin` among its flags. An absolute pattern may begin with
 * one of the NULL-ended `tops`.
 */
int path_rules_from_json(struct json_object *object, const char *where, unsigned origin, const char *const *tops,
                         struct bytes *out, struct error *error);
/* The same fields again. */
void path_rules_into_json(const struct bytes *rules, struct json_object *object);
