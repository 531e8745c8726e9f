/* The signed payload, checked and typed. Whether a key may ask for it is the daemon's business. */
#pragma once

#include "proto/wire/request_action.h"
#include "proto/wire/request_scope.h"
#include "proto/wire/request_task.h"

#define PROTOCOL_VERSION 1
#define AUDIENCE_MAX_BYTES 255

struct request {
    struct json_object *json; /* owns the const strings; base64 bulk is dropped from it once decoded */
    const char *key, *audience, *nonce;
    int64_t issued_at, expires_at;
    struct scope scope;
    struct task task; /* of an opening, only the defaults for its commands */
    struct session_action action;
    const char *session; /* as the client named it, or NULL */
    const char *pair;    /* what it has in common with the one request that it may be joined to, or NULL */
    bool detach, follow;
};

/* Free with request_clear, also after an error. */
int request_decode(const void *payload, size_t size, struct request *out, struct error *error);
void request_clear(struct request *request);

static inline enum sandbox_kind request_kind(const struct request *request)
{
    if (action_is_job(request->action.kind))
        return KIND_RUN;
    return request->action.kind == ACTION_OPEN ? KIND_SESSION : request->session ? KIND_COMMAND : KIND_RUN;
}

/* Whether its length is up to a person or to data, so that it has no default limit on time and streamed output. */
bool request_is_open_ended(const struct request *request);

/* Whether it is a session's command that mostly waits, and so holds no running place. */
bool request_waits(const struct request *request);
