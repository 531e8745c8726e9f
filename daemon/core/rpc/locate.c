#include "daemon/core/rpc/locate.h"

#include "daemon/core/rpc/server.h"
#include "daemon/core/session/room.h"
#include "proto/wire/scope_field.h"

/* Nobody signs this call, so it tells only what is needed to choose between hosts. */
static int put_session(struct json_object *answer, const struct runs *runs, const char *key_id, const char *name,
                       struct error *error)
{
    const struct session *session = session_find(runs->sessions, key_id, name, error);

    if (!session)
        return error->reason == REASON_UNKNOWN_SESSION ? 0 : -1;
    struct json_object *found = put_object(answer, "session");
    bool is_exact = strcmp(session->name, name) == 0 || strcmp(session->opening.id, name) == 0;
    put_bool(found, "exact", is_exact);
    put_bool(found, "open", session->state != SESSION_ENDED);
    /* Of several that ended with one name, the last is meant. */
    if (is_exact && session->state == SESSION_ENDED)
        put_integer(found, "age_us", (int64_t)(monotonic_us() - session->opened_us));
    return 0;
}

static void put_image(struct json_object *answer, const struct runs *runs, const char *key_id, const char *name)
{
    struct error ignored;
    const struct image *image = catalog_find(runs->catalog, key_id, name, &ignored);

    if (!image)
        return;
    struct json_object *found = put_object(answer, "image");
    /* So that the gateway takes the copies of one image for the same. */
    put_string(found, "digest",
               image->claimed_digest && !image_is_digest(name) ? image->claimed_digest : image->digest);
    put_string(found, "base", get_string(image->settings, "base"));
    put_integer(found, "made_us", image->made_us);
    put_bool(found, "shared", strcmp(image->owner->key_id, key_id) != 0);
}

int call_locate(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "key", "session", "image", NULL };
    const struct server *server = server_of(call->connection);
    auto_json struct json_object *answer = must(json_object_new_object());
    const char *key_id = "", *session = "", *image = NULL;

    if (require_fleet_agent(call->connection, "locate", error) < 0 ||
        fields_known(params, "params", fields, error) < 0 ||
        field_required(field_string(params, "params", "key", SHA256_HEX_BYTES - 1, &key_id, error), "params", "key",
                       error) < 0 ||
        field_string(params, "params", "session", SESSION_NAME_MAX_BYTES, &session, error) < 0 ||
        field_image(params, "params", "image", &image, error) < 0 ||
        (*session && put_session(answer, server->runs, key_id, session, error) < 0))
        return -1;
    if (image)
        put_image(answer, server->runs, key_id, image);
    reply_result(call, json_object_get(answer));
    return 0;
}
