/* The two halves of a payload. Private to request_decode. */
#pragma once

#include "proto/wire/request.h"

/* `object` is NULL when the payload has no scope. */
int request_decode_scope(struct json_object *object, struct scope *out, struct error *error);
void request_clear_scope(struct scope *scope);

int request_decode_task(struct json_object *object, struct task *out, struct error *error);
void request_clear_task(struct task *task);
