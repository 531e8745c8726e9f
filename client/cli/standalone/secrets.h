/* A private daemon's secrets, which come from the caller's own variables. */
#pragma once

#include "proto/json/json.h"

/* Refuses a secret that has no value or no host. With `is_private` false, refuses hosts: the grant gives those. */
int secrets_check(struct json_object *scope, bool is_private, struct error *error);
void secrets_grant(struct json_object *scope, struct json_object *grant);
/* The files are there only until the daemon has read them. Writing returns -1 with errno. */
int secrets_write(struct json_object *scope, int folder);
void secrets_remove(struct json_object *scope, const char *folder);
/* For the process that is to become the daemon. */
void secrets_unset(struct json_object *scope);
