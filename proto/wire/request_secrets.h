/* A scope's "secrets", and the variables that hold their stand-ins. */
#pragma once

#include "proto/wire/request_scope.h"
#include "proto/wire/request_task.h"

int request_decode_secrets(struct json_object *scope, struct scope *out, struct error *error);
/* Draws each stand-in from the request's nonce, so that a session has the same ones when it is resumed. */
int request_add_stand_ins(const char *nonce, struct scope *scope, struct task *task, struct error *error);
