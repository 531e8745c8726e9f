/*
 * What routing needs to know of a call. No signature has been checked, and no more of a payload is read than this:
 * the daemon judges it all.
 */
#pragma once

#include "fleet/wire/message.h"
#include "proto/wire/envelope.h"
#include "proto/wire/request.h"

#define CALL_ID_MAX_BYTES 256
#define IMAGE_NAME_MAX_BYTES 200

enum { RPC_PARSE_ERROR = -32700, RPC_INVALID_REQUEST = -32600, RPC_UNKNOWN_METHOD = -32601, RPC_REFUSED = -32000 };

struct call {
    struct json_object *message; /* owns the rest */
    struct json_object *id, *params;
    const char *method;
};

/* Returns 0 or an RPC code. out->id is set as soon as it is known. Put out->message also after an error. */
int call_read(struct text line, struct call *out, struct error *error);

/* Each text is empty if the payload lacks it, or if it is too long to be valid. */
struct signed_part {
    char id[RUN_ID_BYTES], key[SHA256_HEX_BYTES], audience[AUDIENCE_MAX_BYTES + 1];
    char image[IMAGE_NAME_MAX_BYTES + 1]; /* the scope's, or the one that an action names */
    int64_t expires_at;
};

struct summary {
    struct signed_part parts[2]; /* a pair has two envelopes */
    size_t part_count;
    enum action_kind action;
    char session[SESSION_NAME_MAX_BYTES + 1]; /* the one that it acts on, or the name of the one that it opens */
    char command[SESSION_NAME_MAX_BYTES + 1]; /* the beginning of the id of the run that it attaches to */
    char program[64];
    bool is_copy, is_later_page, is_detached;
};

bool method_is_signed(const char *method);
bool method_is_side_call(const char *method);

/* For a signed method. */
int summary_read(const struct call *call, struct summary *out, struct error *error);
struct json_object *call_envelope(const struct call *call, size_t part);

/* Whether it is a run or a pair outside any session, and so takes running places. */
bool summary_needs_room(const struct summary *summary);
/* Whether every host answers it, each for what it has. Such a call is not claimed. */
bool summary_is_for_all(const struct summary *summary);

/* The whole of an answer that lacks its beginning, or NULL if it is no JSON. The caller owns it. */
struct json_object *answer_parse(struct text answer);
/* The refusal's reason, or "". */
const char *answer_reason(struct json_object *answer);
/* The rest of an answer that refuses. Takes `data`, which may be NULL. The caller frees it. */
char *answer_refusal(int code, const struct error *error, struct json_object *data);
