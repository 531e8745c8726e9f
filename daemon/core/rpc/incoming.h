/* A line read as a call: all the work that grows with its size, and that needs nothing of the loop's. */
#pragma once

#include "daemon/core/admission/admit.h"
#include "daemon/core/connection/reply.h"

#define ID_MAX_BYTES 256

struct incoming {
    enum rpc_code failure; /* 0 if the line is a call. Otherwise `error` says what is wrong */
    struct error error;
    struct json_object *id; /* as soon as it is known to be one, so that an error can carry it */
    char method[65];
    struct json_object *params; /* NULL if they are no object, as `error` says. Empty for `run` */
    struct opened envelope;     /* what the params of `run` hold, or the first of `pair` */
    struct opened second;
};

/* For any thread. */
void incoming_read(struct admission *admission, const char *line, size_t size, struct incoming *out);
void incoming_clear(struct incoming *incoming);
