#include "fleet/wire/call.h"

#include "client/cli/base/fields.h"
#include "proto/base/utf8.h"
#include "proto/wire/fleet.h"

#include <stdio.h>

#define METHOD_MAX_BYTES 64

static int read_fields(struct call *out, struct error *error)
{
    static const char *const fields[] = { "jsonrpc", "id", "method", "params", NULL };
    struct json_object *message = out->message, *id = get_field(message, "id");
    bool is_number = json_object_is_type(id, json_type_int) || json_object_is_type(id, json_type_double);

    if (!json_object_is_type(message, json_type_object))
        return error_invalid(error, "a message must be one JSON object, not %s", json_kind(message));
    if ((!is_number && !json_object_is_type(id, json_type_string)) || strlen(json_text(id, NULL)) > CALL_ID_MAX_BYTES)
        return error_invalid(error, "id: every call needs one, a number or a string of at most %d bytes",
                             CALL_ID_MAX_BYTES);
    out->id = id;
    if (!has_text(message, "jsonrpc", "2.0"))
        return error_invalid(error, "jsonrpc: it must be \"2.0\"");
    if (fields_known(message, "", fields, error) < 0)
        return -1;
    return field_required(field_string(message, "", "method", METHOD_MAX_BYTES, &out->method, error), "", "method",
                          error);
}

int call_read(struct text line, struct call *out, struct error *error)
{
    *out = (struct call){ 0 };
    if (json_parse(line.data, line.size, &out->message, error) < 0)
        return RPC_PARSE_ERROR;
    if (read_fields(out, error) < 0)
        return RPC_INVALID_REQUEST;
    struct json_object *params = get_field(out->message, "params");
    if (!params || (json_object_is_type(params, json_type_array) && get_length(params) == 0))
        put_object(out->message, "params");
    return field_object(out->message, "", "params", &out->params, error) < 0 ? RPC_REFUSED : 0;
}

bool method_is_signed(const char *method)
{
    return !strcmp(method, "run") || !strcmp(method, "session") || !strcmp(method, "image") || !strcmp(method, "pair");
}

bool method_is_side_call(const char *method)
{
    return !strcmp(method, "stdin") || !strcmp(method, "cancel") || !strcmp(method, "resize");
}

static void copy_text(char *out, size_t room, struct json_object *object, const char *name)
{
    const char *text = text_or(object, name, "");

    (void)snprintf(out, room, "%s", strlen(text) < room ? text : "");
}
#define COPY_TEXT(out, object, name) copy_text(out, sizeof(out), object, name)

static int read_subject(struct json_object *payload, struct summary *out, struct error *error)
{
    struct json_object *argv = get_field(get_field(payload, "task"), "argv");
    struct session_action action;

    if (request_decode_action_kind(payload, &action, error) < 0)
        return -1;
    out->action = action.kind;
    out->is_detached = json_object_get_boolean(get_field(payload, "detach"));
    out->is_later_page = get_integer(payload, "after") > 0;
    COPY_TEXT(out->session, payload, action.kind == ACTION_OPEN ? "name" : "session");
    if (action.kind == ACTION_ATTACH)
        COPY_TEXT(out->command, payload, "run");
    if (action.kind >= ACTION_IMAGES)
        COPY_TEXT(out->parts[0].image, payload, "name");
    const char *program = list_length(argv) > 0 ? json_object_get_string(json_object_array_get_idx(argv, 0)) : NULL;
    (void)snprintf(out->program, sizeof out->program, "%s", program ?: action_name(action.kind));
    utf8_make_printable(out->program);
    return 0;
}

static int read_part(struct json_object *object, struct summary *out, struct error *error)
{
    __attribute__((cleanup(envelope_clear))) struct envelope envelope = { 0 };
    auto_json struct json_object *payload = NULL;
    struct signed_part *part = &out->parts[out->part_count++];

    if (envelope_decode(object, PAYLOAD_TYPE_REQUEST, &envelope, error) < 0)
        return -1;
    if (json_parse_object(envelope.payload.data, envelope.payload.size, &payload, error) < 0)
        return error_prefix(error, "payload");
    run_id_of_payload(envelope.payload.data, envelope.payload.size, part->id);
    memcpy(part->key, envelope.key_id, sizeof part->key);
    COPY_TEXT(part->audience, payload, "audience");
    COPY_TEXT(part->image, get_field(payload, "scope"), "image");
    part->expires_at = get_integer(payload, "expires_at");
    out->is_copy |= get_field(object, FLEET_COPY_FIELD) != NULL;
    return out->part_count == 1 ? read_subject(payload, out, error) : 0;
}

struct json_object *call_envelope(const struct call *call, size_t part)
{
    if (strcmp(call->method, "pair") != 0)
        return call->params;
    return get_field(call->params, part == 0 ? "first" : "second");
}

int summary_read(const struct call *call, struct summary *out, struct error *error)
{
    *out = (struct summary){ 0 };
    if (strcmp(call->method, "pair") != 0)
        return read_part(call->params, out, error);
    if (read_part(call_envelope(call, 0), out, error) < 0)
        return error_prefix(error, "first");
    if (read_part(call_envelope(call, 1), out, error) < 0)
        return error_prefix(error, "second");
    if (out->action != ACTION_NONE)
        return error_invalid(error, "first: a pair is two runs, and this has an action");
    if (strcmp(out->parts[0].audience, out->parts[1].audience) != 0)
        return error_set(error, REASON_WRONG_AUDIENCE, "audience: through a gateway, both of a pair need the same");
    if (strcmp(out->parts[0].id, out->parts[1].id) == 0)
        return error_invalid(error, "second: it is the same request as the first; give each its own nonce");
    return 0;
}

bool summary_needs_room(const struct summary *summary)
{
    return summary->action == ACTION_NONE && !*summary->session && !summary->is_copy;
}

bool summary_is_for_all(const struct summary *summary)
{
    return summary->action == ACTION_IMAGES || summary->action == ACTION_REMOVE ||
           (summary->action == ACTION_LIST && !*summary->session);
}

struct json_object *answer_parse(struct text answer)
{
    auto_free char *whole = must(malloc(answer.size + 1));
    struct json_object *parsed = NULL;
    struct error ignored;

    whole[0] = '{';
    memcpy(whole + 1, answer.data, answer.size);
    return json_parse_object(whole, answer.size + 1, &parsed, &ignored) < 0 ? NULL : parsed;
}

const char *answer_reason(struct json_object *answer)
{
    return text_or(get_field(get_field(answer, "error"), "data"), "reason", "");
}

char *answer_refusal(int code, const struct error *error, struct json_object *data)
{
    auto_json struct json_object *answer = must(json_object_new_object());
    struct json_object *refusal = put_object(answer, "error");

    put_integer(refusal, "code", code);
    put_string(refusal, "message", error->message);
    put_field(refusal, "data", data ?: must(json_object_new_object()));
    put_string(get_field(refusal, "data"), "reason", reason_name(error->reason));
    return must(strdup(json_text(answer, NULL) + 1));
}
