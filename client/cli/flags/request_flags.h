/* The flags that describe a run. Their target is a request (a JSON object), which they fill in as they are met. */
#pragma once

#include "client/cli/flags/arguments.h"
#include "proto/json/json.h"
#include "proto/scope/limit.h"

extern const struct flag limit_flags[];     /* scope.limits */
extern const struct flag scope_flags[];     /* the rest of the scope but for the next two */
extern const struct flag read_only_flags[]; /* --read-only */
extern const struct flag cgroup_flags[];    /* --no-cgroup */
extern const struct flag start_flags[];     /* --env and --cwd */
extern const struct flag stdin_flags[];     /* --stdin-file */
extern const struct flag task_flags[];      /* the rest of the task */

/* A request with an empty scope and task. The caller owns it. */
struct json_object *request_new(void);

/* Gives `request` what it lacks of the scope and task of `defaults`. Limits, variables and files merge by name. */
void request_add_defaults(struct json_object *request, struct json_object *defaults);

/* What a private daemon must grant to requests that have `scope` as their defaults. The caller owns it. */
struct json_object *scope_to_grant(struct json_object *scope);

int request_set_argv(struct json_object *request, char *const *argv, struct error *error);

/* Checks it as the daemon will. */
int put_image_name(struct json_object *object, const char *field, const char *name, struct error *error);

/* The flag that sets the limit with this name on the wire, or NULL. */
const char *limit_flag_name(const char *limit);
