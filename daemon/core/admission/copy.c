#include "daemon/core/admission/copy.h"

#include "proto/base/timestamp.h"
#include "proto/wire/envelope.h"
#include "proto/wire/fleet.h"

#include <inttypes.h>
#include <stdio.h>

#define DIGEST_PREFIX "sha256:"
#define TEXT_MAX_BYTES 128

static int check_shape(struct json_object *copy, struct error *error)
{
    static const char *const known[] = { "action", "digest", "base", "made_us", NULL };
    static const char *const actions[] = { "export", "import", NULL }, *const texts[] = { "digest", "base" };
    const char *where = FLEET_COPY_FIELD, *text;
    int64_t made_us;
    int action;

    if (value_expect(copy, json_type_object, error) < 0)
        return field_error(error, "", where);
    if (fields_known(copy, where, known, error) < 0 ||
        field_required(field_choice(copy, where, "action", actions, &action, error), where, "action", error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(texts); i++)
        if (field_required(field_string(copy, where, texts[i], TEXT_MAX_BYTES, &text, error), where, texts[i], error) <
            0)
            return -1;
    return field_required(field_integer(copy, where, "made_us", 0, TIMESTAMP_MAX * 1000000, &made_us, error), where,
                          "made_us", error);
}

/* Only the image that the request names can be read or written. One that it names by digest needs a name too. */
static int put_name(struct json_object *derived, struct json_object *copy, const char *image, struct error *error)
{
    bool by_digest =
        strncmp(image, DIGEST_PREFIX, strlen(DIGEST_PREFIX)) == 0 && sha256_hex_is_valid(image + strlen(DIGEST_PREFIX));
    char name[sizeof "copy-of-" + SHA256_HEX_BYTES];

    if (by_digest && strcmp(image, get_string(copy, "digest")) != 0)
        return error_invalid(error, FLEET_COPY_FIELD ".digest: the request names another");
    if (by_digest && strcmp(get_string(copy, "action"), "import") == 0) {
        (void)snprintf(name, sizeof name, "copy-of-%s", image + strlen(DIGEST_PREFIX));
        image = name;
    }
    put_string(derived, "name", image);
    put_bool(copy, "by_digest", by_digest);
    return 0;
}

int copy_derive(struct json_object *copy, struct bytes *payload, struct request *request, struct error *error)
{
    static const char *const header[] = { "version", "key", "audience", "issued_at", "expires_at" };
    auto_json struct json_object *derived = must(json_object_new_object());
    char signed_id[RUN_ID_BYTES];

    if (check_shape(copy, error) < 0)
        return -1;
    if (!request->scope.image)
        return error_invalid(error, FLEET_COPY_FIELD ": the request names no image");
    for (size_t i = 0; i < COUNT(header); i++)
        put_field(derived, header[i], json_object_get(get_field(request->json, header[i])));
    run_id_of_payload(payload->data, payload->size, signed_id);
    put_string(copy, "of", signed_id);
    put_string(derived, "nonce", signed_id);
    put_string(derived, "action", get_string(copy, "action"));
    if (put_name(derived, copy, request->scope.image, error) < 0)
        return -1;

    free(payload->data);
    payload->data = must(strdup(json_text(derived, &payload->size)));
    request_clear(request);
    if (request_decode(payload->data, payload->size, request, error) < 0)
        return -1;
    put_field(request->json, FLEET_COPY_FIELD, json_object_get(copy));
    return 0;
}

struct json_object *copy_of(const struct request *request)
{
    return get_field(request->json, FLEET_COPY_FIELD);
}

int copy_check_time(const struct request *request, uint32_t max_skew_s, struct error *error)
{
    struct timespec now;

    if (!copy_of(request))
        return 0;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t ahead_us = get_integer(copy_of(request), "made_us") - (now.tv_sec * 1000000 + now.tv_nsec / 1000);
    if (ahead_us <= max_skew_s * 1000000LL)
        return 0;
    return error_set(error, REASON_NOT_YET_VALID,
                     FLEET_COPY_FIELD ".made_us is %" PRId64 " s ahead of the daemon's clock; check the hosts' clocks",
                     ahead_us / 1000000);
}

int copy_read_end(const struct request *request, struct json_object *params, struct copy_end *out, struct error *error)
{
    static const char *const known[] = { "sha256", "trusted", NULL };
    const char *where = "params." FLEET_COPY_FIELD, *sha256 = "";
    struct json_object *end = NULL;
    int found = field_object(params, "params", FLEET_COPY_FIELD, &end, error);

    if (found <= 0)
        return found;
    if (!copy_of(request) || request->action.kind != ACTION_IMPORT ||
        !json_object_get_boolean(get_field(params, "eof")))
        return error_invalid(error, "%s: it goes only with the eof of a copy's import", where);
    if (fields_known(end, where, known, error) < 0 || field_bool(end, where, "trusted", &out->is_trusted, error) < 0 ||
        field_string(end, where, "sha256", sizeof out->sha256 - 1, &sha256, error) < 0)
        return -1;
    if (!sha256_hex_is_valid(sha256))
        return error_invalid(error, "%s.sha256: must be 64 hex digits", where);
    memcpy(out->sha256, sha256, sizeof out->sha256);
    return 0;
}
