#include "daemon/core/rpc/incoming.h"

#include <stdio.h>

static int read_call(struct json_object *message, struct incoming *out, struct error *error)
{
    static const char *const fields[] = { "jsonrpc", "id", "method", "params", NULL };
    const char *name = "";

    if (!json_object_is_type(message, json_type_object))
        return error_invalid(error, "a message must be one JSON object, not %s", json_kind(message));
    struct json_object *id = get_field(message, "id");
    bool is_number = json_object_is_type(id, json_type_int) || json_object_is_type(id, json_type_double);
    if ((!is_number && !json_object_is_type(id, json_type_string)) || strlen(json_text(id, NULL)) > ID_MAX_BYTES)
        return error_invalid(error, "id: every call needs one, a number or a string of at most %d bytes", ID_MAX_BYTES);
    out->id = json_object_get(id);

    const char *version = get_string(message, "jsonrpc");
    if (!version || strcmp(version, "2.0") != 0)
        return error_invalid(error, "jsonrpc: it must be \"2.0\"");
    if (fields_known(message, "", fields, error) < 0 ||
        field_required(field_string(message, "", "method", sizeof out->method - 1, &name, error), "", "method", error) <
            0)
        return -1;
    (void)snprintf(out->method, sizeof out->method, "%s", name);
    return 0;
}

/* Absent, null and [] all mean no parameters. */
static struct json_object *read_params(struct json_object *message, struct error *error)
{
    struct json_object *params = get_field(message, "params");

    if (!params || (json_object_is_type(params, json_type_array) && get_length(params) == 0))
        return must(json_object_new_object());
    return field_object(message, "", "params", &params, error) < 0 ? NULL : json_object_get(params);
}

static void read_pair(struct admission *admission, struct incoming *out)
{
    static const char *const known[] = { "first", "second", NULL };
    auto_json struct json_object *params = out->params;
    struct json_object *first = NULL, *second = NULL;

    out->params = NULL;
    if (fields_known(params, "params", known, &out->error) < 0 ||
        field_required(field_object(params, "params", "first", &first, &out->error), "params", "first", &out->error) <
            0 ||
        field_required(field_object(params, "params", "second", &second, &out->error), "params", "second",
                       &out->error) < 0)
        return;
    admission_open(admission, first, &out->envelope);
    admission_open(admission, second, &out->second);
    out->params = must(json_object_new_object());
}

void incoming_read(struct admission *admission, const char *line, size_t size, struct incoming *out)
{
    auto_json struct json_object *message = NULL;

    *out = (struct incoming){ 0 };
    if (json_parse(line, size, &message, &out->error) < 0)
        out->failure = RPC_PARSE_ERROR;
    else if (read_call(message, out, &out->error) < 0)
        out->failure = RPC_INVALID_REQUEST;
    else
        out->params = read_params(message, &out->error);
    if (out->params && strcmp(out->method, "pair") == 0)
        read_pair(admission, out);
    if (!out->params ||
        (strcmp(out->method, "run") != 0 && strcmp(out->method, "session") != 0 && strcmp(out->method, "image") != 0))
        return;
    admission_open(admission, out->params, &out->envelope);
    json_object_put(out->params);
    out->params = must(json_object_new_object());
}

void incoming_clear(struct incoming *incoming)
{
    json_object_put(incoming->id);
    json_object_put(incoming->params);
    request_clear(&incoming->envelope.admitted.request);
    request_clear(&incoming->second.admitted.request);
    *incoming = (struct incoming){ 0 };
}
