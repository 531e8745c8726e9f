#include "proto/wire/request_action.h"

#include "proto/wire/limit_json.h"
#include "proto/wire/scope_field.h"

#include <signal.h>

#define LABELS_MAX 32
#define LABELS_MAX_BYTES (16 * KIB)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const char *const names[ACTION_KIND_COUNT + 1] = {
    "run",    "open",     "list",   "extend", "pause",  "resume", "close",    "commands", "signal",
    "attach", "receipts", "images", "remove", "import", "export", "snapshot", NULL,
};

static const struct {
    size_t required; /* so many of the first */
    const char *fields[9];
} shapes[ACTION_KIND_COUNT] = {
    [ACTION_NONE] = { 0, { "scope", "task", "session", "detach", "follow", "pair" } },
    [ACTION_OPEN] = { 1, { "action", "scope", "name", "ttl_ms", "labels", "env", "cwd", "then" } },
    [ACTION_LIST] = { 1, { "action", "session", "after" } },
    [ACTION_EXTEND] = { 3, { "action", "session", "ttl_ms", "then" } },
    [ACTION_PAUSE] = { 2, { "action", "session" } },
    [ACTION_RESUME] = { 2, { "action", "session" } },
    [ACTION_CLOSE] = { 2, { "action", "session" } },
    [ACTION_COMMANDS] = { 2, { "action", "session" } },
    [ACTION_SIGNAL] = { 4, { "action", "session", "run", "signal" } },
    [ACTION_ATTACH] = { 3, { "action", "session", "run" } },
    [ACTION_RECEIPTS] = { 2, { "action", "session", "before" } },
    [ACTION_IMAGES] = { 1, { "action" } },
    [ACTION_REMOVE] = { 2, { "action", "name" } },
    [ACTION_IMPORT] = { 2, { "action", "name" } },
    [ACTION_EXPORT] = { 2, { "action", "name" } },
    [ACTION_SNAPSHOT] = { 3, { "action", "session", "name", "env" } },
};

const char *action_name(enum action_kind kind)
{
    return names[kind];
}

const char *action_method(enum action_kind kind)
{
    return kind == ACTION_NONE ? "run" : kind < ACTION_IMAGES ? "session" : "image";
}

const char *const *action_fields(enum action_kind kind)
{
    return shapes[kind].fields;
}

int request_decode_action_kind(struct json_object *payload, struct session_action *out, struct error *error)
{
    int index = -1;

    if (field_choice(payload, "", "action", names + 1, &index, error) < 0)
        return -1;
    *out = (struct session_action){ (enum action_kind)(index + 1) };
    return 0;
}

/* An empty one would be the beginning of every id. */
static int field_name(struct json_object *payload, const char *field, const char **out, struct error *error)
{
    int found = field_string(payload, "", field, SESSION_NAME_MAX_BYTES, out, error);

    if (found > 0 && (!**out || **out == '-' || (*out)[strspn(*out, NAME_CHARACTERS)]))
        return error_invalid(error,
                             "%s: must be 1 to %d letters, digits, dots, dashes and underscores, and not begin with a "
                             "dash",
                             field, SESSION_NAME_MAX_BYTES);
    return found;
}

static int decode_labels(struct json_object *payload, struct session_action *out, struct error *error)
{
    int found = field_object(payload, "", "labels", &out->labels, error);
    size_t bytes = 0;

    if (found <= 0)
        return found;
    json_object_object_foreach(out->labels, name, value) {
        const char *text = "";
        if (!name[0])
            return error_invalid(error, "labels: a name must not be empty");
        if (value_string(value, SIZE_MAX, &text, error) < 0)
            return field_error(error, "labels", name);
        bytes += strlen(name) + strlen(text);
    }
    if (get_length(out->labels) > LABELS_MAX || bytes > LABELS_MAX_BYTES)
        return error_set(error, REASON_TOO_LARGE, "labels: there are %zu, of %zu bytes; the most is %d, of %llu bytes",
                         get_length(out->labels), bytes, LABELS_MAX, LABELS_MAX_BYTES);
    return 0;
}

int request_decode_action(struct json_object *payload, struct session_action *out, const char **session,
                          struct error *error)
{
    static const char *const sequels[] = { "close", "pause", NULL };
    int64_t ttl_ms = 0;
    int sequel = 0;

    for (size_t i = 0; i < shapes[out->kind].required; i++) {
        const char *field = shapes[out->kind].fields[i];
        if (field_required(json_object_object_get_ex(payload, field, NULL), "", field, error) < 0)
            return -1;
    }
    if (field_name(payload, "session", session, error) < 0 ||
        (out->kind >= ACTION_IMAGES ? field_image(payload, "", "name", &out->name, error)
                                    : field_name(payload, "name", &out->name, error)) < 0 ||
        field_name(payload, "run", &out->run, error) < 0 || field_name(payload, "before", &out->before, error) < 0 ||
        field_integer(payload, "", "ttl_ms", 1, (int64_t)limit_specs[LIMIT_WALL_MS].max, &ttl_ms, error) < 0 ||
        field_choice(payload, "", "then", sequels, &sequel, error) < 0 ||
        field_integer(payload, "", "signal", 1, NSIG - 1, &out->signal, error) < 0 ||
        field_integer(payload, "", "after", 0, INT64_MAX, &out->after, error) < 0)
        return -1;
    out->ttl_ms = (uint64_t)ttl_ms;
    out->then_pauses = sequel == 1;
    return decode_labels(payload, out, error);
}
