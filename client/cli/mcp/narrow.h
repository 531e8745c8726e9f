/* What a call may change about the scope: it can give things up, and never gain any. */
#pragma once

#include "proto/json/json.h"
#include "proto/scope/limit.h"

struct limit_argument {
    const char *name; /* NULL ends the table */
    enum limit limit;
    const char *outcome; /* of a run that reaches it, or NULL */
    const char *help;
};

extern const struct limit_argument limit_arguments[];

/* The most that a call may ask for: the flag's value, or else the usual one. */
uint64_t widest_limit(struct json_object *widest, enum limit limit);

/* The workspace modes that a call may choose, NULL-ended, with the server's own first. */
const char *const *workspace_choices(struct json_object *widest);

/* Puts the limits that the arguments name into `request`. */
int narrow_limits(struct json_object *widest, struct json_object *arguments, struct json_object *request,
                  struct error *error);

/* Replaces or removes the workspace and network of `scope`, which it may share with `widest`. */
int narrow_access(struct json_object *widest, struct json_object *arguments, struct json_object *scope,
                  struct error *error);
