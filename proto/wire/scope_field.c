#include "proto/wire/scope_field.h"

#include "proto/base/text.h"
#include "proto/base/utf8.h"
#include "proto/scope/destination.h"

#include <inttypes.h>
#include <limits.h>

int path_tidy(char *path, struct error *error)
{
    char *first = path + (path[0] == '/'), *out = first;

    if (!utf8_is_printable(path, strlen(path)))
        return error_invalid(error, "must not contain unprintable characters");
    for (const char *at = first; *at;) {
        size_t length = strcspn(at, "/");
        const char *next = at + length + (at[length] == '/');
        if (length == 2 && strncmp(at, "..", 2) == 0)
            return error_invalid(error, "must not contain a \"..\" component");
        if (length > NAME_MAX)
            return error_set(error, REASON_TOO_LARGE, "has a component longer than %d bytes", NAME_MAX);
        if (length > 1 || (length == 1 && *at != '.')) {
            if (out != first)
                *out++ = '/';
            memmove(out, at, length);
            out += length;
        }
        at = next;
    }
    *out = '\0';
    return 0;
}

int path_tidy_relative(char *path, struct error *error)
{
    size_t depth = 1;

    if (path[0] == '/')
        return error_invalid(error, "must be relative to /work, not absolute");
    if (path_tidy(path, error) < 0)
        return -1;
    for (const char *at = path; *at; at++)
        depth += *at == '/';
    if (depth > TASK_MAX_DEPTH)
        return error_invalid(error, "is too deep: %zu components, and the most is %d", depth, TASK_MAX_DEPTH);
    return 0;
}

int value_path(struct json_object *value, char **out, struct error *error)
{
    const char *written = "";

    if (value_string(value, SCOPE_PATH_BYTES - 1, &written, error) < 0)
        return -1;
    if (written[0] != '/')
        return error_invalid(error, "must be an absolute path, not \"%.200s\"", written);
    char *path = must(strdup(written));
    if (path_tidy(path, error) < 0) {
        free(path);
        return -1;
    }
    *out = path;
    return 0;
}

int field_path(struct json_object *object, const char *where, const char *name, char **out, struct error *error)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    return value_path(value, out, error) < 0 ? field_error(error, where, name) : 1;
}

int value_host(struct json_object *value, const char **out, struct error *error)
{
    struct destination rule;

    if (value_string(value, SCOPE_HOST_MAX_BYTES, out, error) < 0)
        return -1;
    const char *problem = rule_parse(*out, &rule);
    if (problem)
        return error_invalid(error, "must be a host and port, such as \"example.org:443\", not \"%.200s\": %s", *out,
                             problem);
    return 0;
}

int field_ports(struct json_object *object, const char *where, const char *name, struct port_list *out,
                struct error *error)
{
    struct json_object *array = NULL;
    int found = field_array(object, where, name, SCOPE_MAX_PORTS, &array, error);

    if (found <= 0)
        return found;
    out->count = 0;
    for (size_t i = 0; i < get_length(array); i++) {
        int64_t port = 0;
        if (value_integer(json_object_array_get_idx(array, i), 1, UINT16_MAX, &port, error) < 0)
            return item_error(error, where, name, i);
        if (!port_list_has(out, (uint16_t)port))
            out->ports[out->count++] = (uint16_t)port;
    }
    return 1;
}

static int spelled_amount(struct json_object *value, enum limit_unit unit, uint64_t min, uint64_t max, uint64_t *out,
                          struct error *error)
{
    const char *text = "";
    uint64_t amount = 0;

    if (value_string(value, SIZE_MAX, &text, error) < 0 ||
        (unit == UNIT_MS ? duration_parse(text, 1, &amount, error) : size_parse(text, &amount, error)) < 0)
        return -1;
    if (amount < min || amount > max)
        return error_invalid(error, "must be from %" PRIu64 " to %" PRIu64 " %s, not \"%.80s\"", min, max,
                             unit == UNIT_MS ? "ms" : "bytes", text);
    *out = amount;
    return 0;
}

int field_amount(struct json_object *object, const char *where, const char *name, enum limit_unit unit, uint64_t min,
                 uint64_t max, uint64_t *out, struct error *error)
{
    struct json_object *value = get_field(object, name);
    int64_t number = 0;

    if (unit != UNIT_COUNT && json_object_is_type(value, json_type_string))
        return spelled_amount(value, unit, min, max, out, error) < 0 ? field_error(error, where, name) : 1;
    int found = field_integer(object, where, name, (int64_t)min, (int64_t)max, &number, error);
    if (found > 0)
        *out = (uint64_t)number;
    return found;
}

int field_image(struct json_object *object, const char *where, const char *name, const char **out, struct error *error)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@+";
    int found = field_string(object, where, name, IMAGE_NAME_MAX_BYTES, out, error);

    if (found <= 0 || (**out && **out != '-' && !(*out)[strspn(*out, allowed)]))
        return found;
    error_invalid(error,
                  "an image's name is 1 to %d letters, digits and any of ._-:/@+, and does not begin with a dash",
                  IMAGE_NAME_MAX_BYTES);
    return field_error(error, where, name);
}
