#include "fleet/wire/presence.h"

#include "client/cli/base/fields.h"
#include "fleet/wire/frame.h"
#include "proto/base/utf8.h"

#include <stdio.h>

#define FIGURE_MAX (1LL << 48) /* so that sums and products of them cannot overflow */

const char *const host_state_names[] = { "ready", "draining", "gone", "incompatible", NULL };
const char *const load_names[LOAD_FIGURE_COUNT] = {
    "max_running", "places",   "max_queued", "max_sessions",  "running",
    "queued",      "sessions", "ended",      "image_changes", "busy",
};

struct json_object *presence_write(const struct presence *presence)
{
    struct json_object *object = must(json_object_new_object());
    char pem[KEY_PEM_BYTES];

    public_key_to_pem(&presence->key, pem);
    put_integer(object, "fleet_protocol", FLEET_PROTOCOL);
    put_integer(object, "address", (int64_t)presence->address);
    put_string(object, "audience", presence->audience);
    put_string(object, "version", presence->version);
    put_string(object, "state", host_state_names[presence->state]);
    put_string(object, "cgroup", presence->cgroup);
    put_string(object, "receipt_key", pem);
    struct json_object *load = put_object(object, "load");
    for (int i = 0; i < LOAD_FIGURE_COUNT; i++)
        put_integer(load, load_names[i], presence->load[i]);
    return object;
}

static int read_text(struct json_object *object, const char *name, char *out, size_t room, struct error *error)
{
    const char *text = "";

    if (field_required(field_string(object, "", name, room - 1, &text, error), "", name, error) < 0)
        return -1;
    memcpy(out, text, strlen(text) + 1);
    return utf8_is_printable(text, strlen(text)) ? 0 : error_invalid(error, "%s: must be printable", name);
}

static int read_names(struct json_object *object, struct presence *out, struct error *error)
{
    if (read_text(object, "audience", out->audience, sizeof out->audience, error) < 0)
        return -1;
    return read_text(object, "version", out->version, sizeof out->version, error);
}

int presence_take_hello(struct json_object *hello, struct presence *out, struct error *error)
{
    const char *pem = text_or(hello, "receipt_key", "");
    struct json_object *load = NULL;

    if (read_names(hello, out, error) < 0 || read_text(hello, "cgroup", out->cgroup, sizeof out->cgroup, error) < 0 ||
        field_required(field_object(hello, "", "load", &load, error), "", "load", error) < 0 ||
        public_key_parse(pem, strlen(pem), &out->key, error) < 0)
        return -1;
    for (int i = 0; i < LOAD_FIGURE_COUNT; i++)
        if (field_integer(load, "load", load_names[i], 0, FIGURE_MAX, &out->load[i], error) < 0)
            return -1;
    return 0;
}

int presence_read(struct text text, struct presence *out, struct error *error)
{
    auto_json struct json_object *object = NULL;
    int state = HOST_INCOMPATIBLE;

    *out = (struct presence){ .state = HOST_INCOMPATIBLE };
    if (text.size > PRESENCE_MAX_BYTES)
        return error_set(error, REASON_TOO_LARGE, "it has more than %llu bytes", PRESENCE_MAX_BYTES);
    if (json_parse_object(text.data, text.size, &object, error) < 0 || read_names(object, out, error) < 0)
        return -1;
    out->protocol = get_integer(object, "fleet_protocol");
    out->address = (uint64_t)get_integer(object, "address");
    if (out->address == 0)
        return error_invalid(error, "address: is required");
    if (out->protocol != FLEET_PROTOCOL)
        return 0;
    if (field_required(field_choice(object, "", "state", host_state_names, &state, error), "", "state", error) < 0)
        return -1;
    out->state = (enum host_state)state;
    return presence_take_hello(object, out, error);
}
