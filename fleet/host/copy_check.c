#include "fleet/host/copy_check.h"

#include "client/cli/base/fields.h"
#include "client/cli/evidence/trusted.h"
#include "proto/wire/fleet.h"

/* The folder is read each time, so that a host can be added with no restart. */
static int open_receipt(struct json_object *params, const char *host_keys, struct statement *out, struct error *error)
{
    __attribute__((cleanup(trusted_clear))) struct trusted keys = { 0 };
    struct json_object *receipt = get_field(params, "receipt");
    const char *pem = text_or(params, "receipt_key", "");
    struct public_key key;

    if (host_keys)
        return trusted_load(host_keys, &keys, error) < 0 ? -1 : trusted_open(&keys, out, receipt, error);
    return public_key_parse(pem, strlen(pem), &key, error) < 0 ? -1 : statement_open(out, receipt, &key, error);
}

static int check_end(const struct copy_check *check, const struct signed_part *request, const char *host_keys,
                     struct json_object *params, struct error *error)
{
    __attribute__((cleanup(statement_clear))) struct statement statement = { 0 };
    char sha256[SHA256_HEX_BYTES];

    if (open_receipt(params, host_keys, &statement, error) < 0)
        return -1;
    struct json_object *image = get_field(statement.predicate, "image");
    const char *digest = text_or(check->copy, "digest", "");
    digest_hex(&check->archive, sha256);
    if (!has_text(statement.subjects, "stdout", sha256))
        return error_invalid(error, "the archive's digest is not the one in the export's receipt");
    if (!has_text(statement.predicate, "key", request->key) ||
        !(has_text(image, "name", request->image) || has_text(image, "digest", request->image)) ||
        !(has_text(image, "digest", digest) || has_text(image, "claimed_digest", digest)) ||
        !has_text(image, "base", text_or(check->copy, "base", "")) ||
        get_integer(image, "made_us") != get_integer(check->copy, "made_us"))
        return error_invalid(error, "the export's receipt is about another image");
    if (json_object_get_boolean(get_field(image, "shared")))
        return error_invalid(error, "the export's receipt is about an image that is only shared with this key");
    if (host_keys && get_field(image, "claimed_digest"))
        return error_invalid(error, "the exporting host took its own copy on trust; give its agent --host-keys too");
    struct json_object *end = put_object(params, FLEET_COPY_FIELD);
    put_string(end, "sha256", sha256);
    put_bool(end, "trusted", host_keys != NULL);
    return 0;
}

int copy_check_stdin(struct copy_check *check, const struct signed_part *request, const char *host_keys,
                     struct json_object *params, struct error *error)
{
    struct bytes data = { 0 };
    int status = field_bytes(params, "params", "data", MIB, &data, error);

    json_object_object_del(params, FLEET_COPY_FIELD);
    if (data.size > 0)
        digest_add(&check->archive, data.data, data.size);
    free(data.data);
    if (status < 0 || (get_field(params, "eof") && check_end(check, request, host_keys, params, error) < 0)) {
        error->reason = REASON_BAD_IMAGE;
        return -1;
    }
    json_object_object_del(params, "receipt");
    json_object_object_del(params, "receipt_key");
    return 0;
}
