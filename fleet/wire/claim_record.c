#include "fleet/wire/claim_record.h"

#include "client/cli/base/fields.h"

struct json_object *claim_record_write(const char *host, int64_t token)
{
    struct json_object *record = must(json_object_new_object());

    put_integer(record, "version", CLAIM_VERSION);
    put_string(record, "host", host);
    put_integer(record, "token", token);
    return record;
}

int jetstream_read(struct text text, struct json_object **out, struct error *error)
{
    auto_json struct json_object *answer = NULL;

    if (text.size > JETSTREAM_ANSWER_MAX_BYTES)
        return error_set(error, REASON_TOO_LARGE, "JetStream's answer has over %llu bytes", JETSTREAM_ANSWER_MAX_BYTES);
    if (json_parse_object(text.data, text.size, &answer, error) < 0)
        return error_prefix(error, "JetStream's answer");
    struct json_object *failure = get_field(answer, "error");
    if (!failure) {
        *out = json_object_get(answer);
        return 0;
    }
    int64_t code = get_integer(failure, "err_code");
    error_invalid(error, "JetStream says: %.200s", text_or(failure, "description", "it failed"));
    return code > 0 && code <= INT32_MAX ? (int)code : -1;
}

static int read_revision(struct json_object *object, uint64_t *revision, struct error *error)
{
    int64_t sequence = get_integer(object, "seq");

    if (sequence <= 0)
        return error_invalid(error, "JetStream's answer has no sequence number");
    *revision = (uint64_t)sequence;
    return 0;
}

int claim_record_read(struct text text, struct claim_record *out, struct error *error)
{
    auto_json struct json_object *answer = NULL, *record = NULL;
    struct bytes value = { 0 };
    struct error ignored;
    int code = jetstream_read(text, &answer, error);

    *out = (struct claim_record){ 0 };
    if (code != 0)
        return code == JETSTREAM_NO_MESSAGE ? 0 : -1;
    struct json_object *message = get_field(answer, "message");
    if (read_revision(message, &out->revision, error) < 0 ||
        field_bytes(message, "message", "data", JETSTREAM_ANSWER_MAX_BYTES, &value, error) < 0)
        return -1;
    auto_free uint8_t *data = value.data;
    out->is_held = value.size > 0;
    if (out->is_held && json_parse_object(data, value.size, &record, &ignored) == 0 &&
        get_integer(record, "version") == CLAIM_VERSION && sha256_hex_is_valid(text_or(record, "host", ""))) {
        memcpy(out->host, get_string(record, "host"), sizeof out->host);
        out->token = get_integer(record, "token");
    }
    return 0;
}

int claim_ack_read(struct text text, uint64_t *revision, struct error *error)
{
    auto_json struct json_object *answer = NULL;
    int code = jetstream_read(text, &answer, error);

    if (code != 0)
        return code == JETSTREAM_WRONG_SEQUENCE ? 0 : -1;
    if (json_object_get_boolean(get_field(answer, "duplicate")))
        return 0;
    return read_revision(answer, revision, error) < 0 ? -1 : 1;
}
