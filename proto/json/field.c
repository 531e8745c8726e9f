/* Typed access to the fields of JSON. */
#include "proto/base/base64.h"
#include "proto/base/text.h"
#include "proto/json/json.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const kinds[] = {
    [json_type_null] = "null",
    [json_type_boolean] = "true or false",
    [json_type_double] = "a number with a fraction or exponent",
    [json_type_int] = "an integer",
    [json_type_object] = "an object",
    [json_type_array] = "an array",
    [json_type_string] = "a string",
};

const char *json_kind(struct json_object *value)
{
    return kinds[json_object_get_type(value)];
}

int field_error(struct error *error, const char *where, const char *name)
{
    return error_prefix(error, "%s%s%.100s", where, where[0] && name[0] ? "." : "", name);
}

int item_error(struct error *error, const char *where, const char *name, size_t index)
{
    return error_prefix(error, "%s%s%s[%zu]", where, where[0] ? "." : "", name, index);
}

int value_expect(struct json_object *value, enum json_type type, struct error *error)
{
    if (json_object_is_type(value, type))
        return 0;
    return error_invalid(error, "must be %s, not %s", kinds[type], json_kind(value));
}

int value_string(struct json_object *value, size_t max_bytes, const char **out, struct error *error)
{
    if (value_expect(value, json_type_string, error) < 0)
        return -1;
    const char *text = json_object_get_string(value);
    size_t size = (size_t)json_object_get_string_len(value);
    if (size > max_bytes)
        return error_set(error, REASON_TOO_LARGE, "is too long: %zu bytes, and the most is %zu", size, max_bytes);
    if (strlen(text) != size)
        return error_invalid(error, "must not contain NUL");
    *out = text;
    return 0;
}

int value_integer(struct json_object *value, int64_t min, int64_t max, int64_t *out, struct error *error)
{
    if (value_expect(value, json_type_int, error) < 0)
        return -1;
    int64_t number = json_object_get_int64(value);
    if (number < min || number > max)
        return error_invalid(error, "must be from %" PRId64 " to %" PRId64 ", not %" PRId64, min, max, number);
    *out = number;
    return 0;
}

static int field_of_type(struct json_object *object, const char *where, const char *name, enum json_type type,
                         struct json_object **out, struct error *error)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    if (value_expect(value, type, error) < 0) {
        field_error(error, where, name);
        return -1;
    }
    *out = value;
    return 1;
}

int field_object(struct json_object *object, const char *where, const char *name, struct json_object **out,
                 struct error *error)
{
    return field_of_type(object, where, name, json_type_object, out, error);
}

int field_array(struct json_object *object, const char *where, const char *name, size_t max_items,
                struct json_object **out, struct error *error)
{
    struct json_object *array;
    int found = field_of_type(object, where, name, json_type_array, &array, error);

    if (found <= 0)
        return found;
    if (json_object_array_length(array) > max_items) {
        error_invalid(error, "has too many items: %zu, and the most is %zu", json_object_array_length(array),
                      max_items);
        return field_error(error, where, name);
    }
    *out = array;
    return 1;
}

int field_string(struct json_object *object, const char *where, const char *name, size_t max_bytes, const char **out,
                 struct error *error)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    return value_string(value, max_bytes, out, error) < 0 ? field_error(error, where, name) : 1;
}

int field_integer(struct json_object *object, const char *where, const char *name, int64_t min, int64_t max,
                  int64_t *out, struct error *error)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    return value_integer(value, min, max, out, error) < 0 ? field_error(error, where, name) : 1;
}

int field_bool(struct json_object *object, const char *where, const char *name, bool *out, struct error *error)
{
    struct json_object *value;
    int found = field_of_type(object, where, name, json_type_boolean, &value, error);

    if (found > 0)
        *out = json_object_get_boolean(value);
    return found;
}

static int decode_bytes(struct json_object *string, size_t max_bytes, struct bytes *out, struct error *error)
{
    struct bytes decoded;

    if (base64_decode(json_object_get_string(string), (size_t)json_object_get_string_len(string), &decoded) < 0)
        return error_invalid(error, "is not valid base64 (one alphabet, with no spaces or line breaks)");
    if (decoded.size > max_bytes) {
        free(decoded.data);
        return error_set(error, REASON_TOO_LARGE, "is too large: %zu bytes, and the most is %zu", decoded.size,
                         max_bytes);
    }
    *out = decoded;
    return 0;
}

int field_bytes(struct json_object *object, const char *where, const char *name, size_t max_bytes, struct bytes *out,
                struct error *error)
{
    struct json_object *string;
    int found = field_of_type(object, where, name, json_type_string, &string, error);

    if (found > 0 && decode_bytes(string, max_bytes, out, error) < 0)
        return field_error(error, where, name);
    return found;
}

int field_required(int found, const char *where, const char *name, struct error *error)
{
    if (found != 0)
        return found;
    error_invalid(error, "is required but missing");
    return field_error(error, where, name);
}

static int index_of(const char *word, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(word, names[i]) == 0)
            return i;
    return -1;
}

/* Ends the message with the nearest of `names`, or else with all of them. */
static void suggest(struct error *error, const char *word, const char *const *names)
{
    const char *nearest = text_nearest(word, names);

    if (nearest) {
        error_invalid(error, "%s; did you mean \"%s\"?", error->message, nearest);
        return;
    }
    for (size_t i = 0; names[i]; i++)
        error_invalid(error, "%s%s%s", error->message, i == 0 ? "; the choices are " : ", ", names[i]);
}

int value_choice(struct json_object *value, const char *const *names, int *out, struct error *error)
{
    const char *word = "";

    if (value_string(value, SIZE_MAX, &word, error) < 0)
        return -1;
    int index = index_of(word, names);
    if (index < 0) {
        error_invalid(error, "unknown value \"%.80s\"", word);
        suggest(error, word, names);
        return -1;
    }
    *out = index;
    return 0;
}

int field_choice(struct json_object *object, const char *where, const char *name, const char *const *names, int *out,
                 struct error *error)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    return value_choice(value, names, out, error) < 0 ? field_error(error, where, name) : 1;
}

int fields_known(struct json_object *object, const char *where, const char *const *names, struct error *error)
{
    if (!object)
        return 0;
    if (value_expect(object, json_type_object, error) < 0)
        return where[0] ? field_error(error, where, "") : -1;
    json_object_object_foreach(object, name, value) {
        (void)value;
        if (index_of(name, names) < 0) {
            error_invalid(error, "unknown field");
            suggest(error, name, names);
            return field_error(error, where, name[0] ? name : "\"\"");
        }
    }
    return 0;
}

struct json_object *get_field(struct json_object *object, const char *name)
{
    struct json_object *value;
    return json_object_object_get_ex(object, name, &value) ? value : NULL;
}

const char *get_string(struct json_object *object, const char *name)
{
    struct json_object *value = get_field(object, name);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

int64_t get_integer(struct json_object *object, const char *name)
{
    struct json_object *value = get_field(object, name);
    return json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : 0;
}

size_t get_length(struct json_object *value)
{
    if (json_object_is_type(value, json_type_object))
        return (size_t)json_object_object_length(value);
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}
