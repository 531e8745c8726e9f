/* The signed payload, checked and typed. Whether a key may ask for it is the daemon's business. */
#pragma once

#include "proto/wire/request_scope.h"
#include "proto/wire/request_task.h"

#define PROTOCOL_VERSION 1
#define AUDIENCE_MAX_BYTES 255

struct request {
    struct json_object *json; /* owns the const strings; base64 bulk is dropped from it once decoded */
    const char *key, *audience, *nonce;
    int64_t issued_at, expires_at;
    struct scope scope;
    struct task task;
};

/* Free with request_clear, also after an error. */
int request_decode(const void *payload, size_t size, struct request *out, struct error *error);
void request_clear(struct request *request);
