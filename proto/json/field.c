/* Typed access to the fields of a document. */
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

const char *document_kind(struct json_object *value)
{
    return kinds[json_object_get_type(value)];
}

int field_fault(struct fault *fault, const char *where, const char *name)
{
    return fault_prefix(fault, "%s%s%.100s", where, where[0] && name[0] ? "." : "", name);
}

int item_fault(struct fault *fault, const char *where, const char *name, size_t index)
{
    return fault_prefix(fault, "%s%s%s[%zu]", where, where[0] ? "." : "", name, index);
}

int value_expect(struct json_object *value, enum json_type type, struct fault *fault)
{
    if (json_object_is_type(value, type))
        return 0;
    return fault_invalid(fault, "must be %s, not %s", kinds[type], document_kind(value));
}

int value_string(struct json_object *value, size_t max_bytes, const char **out, struct fault *fault)
{
    if (value_expect(value, json_type_string, fault) < 0)
        return -1;
    const char *text = json_object_get_string(value);
    size_t size = (size_t)json_object_get_string_len(value);
    if (size > max_bytes)
        return fault_set(fault, REASON_TOO_LARGE, "is too long: %zu bytes, and the most is %zu", size, max_bytes);
    if (strlen(text) != size)
        return fault_invalid(fault, "must not contain NUL");
    *out = text;
    return 0;
}

int value_integer(struct json_object *value, int64_t min, int64_t max, int64_t *out, struct fault *fault)
{
    if (value_expect(value, json_type_int, fault) < 0)
        return -1;
    int64_t number = json_object_get_int64(value);
    if (number < min || number > max)
        return fault_invalid(fault, "must be from %" PRId64 " to %" PRId64 ", not %" PRId64, min, max, number);
    *out = number;
    return 0;
}

static int field_of_type(struct json_object *object, const char *where, const char *name, enum json_type type,
                         struct json_object **out, struct fault *fault)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    if (value_expect(value, type, fault) < 0) {
        field_fault(fault, where, name);
        return -1;
    }
    *out = value;
    return 1;
}

int field_object(struct json_object *object, const char *where, const char *name, struct json_object **out,
                 struct fault *fault)
{
    return field_of_type(object, where, name, json_type_object, out, fault);
}

int field_array(struct json_object *object, const char *where, const char *name, size_t max_items,
                struct json_object **out, struct fault *fault)
{
    struct json_object *array;
    int found = field_of_type(object, where, name, json_type_array, &array, fault);

    if (found <= 0)
        return found;
    if (json_object_array_length(array) > max_items) {
        fault_invalid(fault, "has too many items: %zu, and the most is %zu", json_object_array_length(array),
                      max_items);
        return field_fault(fault, where, name);
    }
    *out = array;
    return 1;
}

int field_string(struct json_object *object, const char *where, const char *name, size_t max_bytes, const char **out,
                 struct fault *fault)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    return value_string(value, max_bytes, out, fault) < 0 ? field_fault(fault, where, name) : 1;
}

int field_integer(struct json_object *object, const char *where, const char *name, int64_t min, int64_t max,
                  int64_t *out, struct fault *fault)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    return value_integer(value, min, max, out, fault) < 0 ? field_fault(fault, where, name) : 1;
}

int field_bool(struct json_object *object, const char *where, const char *name, bool *out, struct fault *fault)
{
    struct json_object *value;
    int found = field_of_type(object, where, name, json_type_boolean, &value, fault);

    if (found > 0)
        *out = json_object_get_boolean(value);
    return found;
}

static int decode_bytes(struct json_object *string, size_t max_bytes, struct bytes *out, struct fault *fault)
{
    struct bytes decoded;

    if (base64_decode(json_object_get_string(string), (size_t)json_object_get_string_len(string), &decoded) < 0)
        return fault_invalid(fault, "is not valid base64 (one alphabet, with no spaces or line breaks)");
    if (decoded.size > max_bytes) {
        free(decoded.data);
        return fault_set(fault, REASON_TOO_LARGE, "is too large: %zu bytes, and the most is %zu", decoded.size,
                         max_bytes);
    }
    *out = decoded;
    return 0;
}

int field_bytes(struct json_object *object, const char *where, const char *name, size_t max_bytes, struct bytes *out,
                struct fault *fault)
{
    struct json_object *string;
    int found = field_of_type(object, where, name, json_type_string, &string, fault);

    if (found > 0 && decode_bytes(string, max_bytes, out, fault) < 0)
        return field_fault(fault, where, name);
    return found;
}

int field_required(int found, const char *where, const char *name, struct fault *fault)
{
    if (found != 0)
        return found;
    fault_invalid(fault, "is required but missing");
    return field_fault(fault, where, name);
}

static int index_of(const char *word, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(word, names[i]) == 0)
            return i;
    return -1;
}

/* Ends the message with the nearest of `names`, or else with all of them. */
static void suggest(struct fault *fault, const char *word, const char *const *names)
{
    const char *nearest = text_nearest(word, names);

    if (nearest) {
        fault_invalid(fault, "%s; did you mean \"%s\"?", fault->message, nearest);
        return;
    }
    for (size_t i = 0; names[i]; i++)
        fault_invalid(fault, "%s%s%s", fault->message, i == 0 ? "; the choices are " : ", ", names[i]);
}

int value_choice(struct json_object *value, const char *const *names, int *out, struct fault *fault)
{
    const char *word = "";

    if (value_string(value, SIZE_MAX, &word, fault) < 0)
        return -1;
    int index = index_of(word, names);
    if (index < 0) {
        fault_invalid(fault, "unknown value \"%.80s\"", word);
        suggest(fault, word, names);
        return -1;
    }
    *out = index;
    return 0;
}

int field_choice(struct json_object *object, const char *where, const char *name, const char *const *names, int *out,
                 struct fault *fault)
{
    struct json_object *value;

    if (!json_object_object_get_ex(object, name, &value))
        return 0;
    return value_choice(value, names, out, fault) < 0 ? field_fault(fault, where, name) : 1;
}

int fields_known(struct json_object *object, const char *where, const char *const *names, struct fault *fault)
{
    if (!object)
        return 0;
    if (value_expect(object, json_type_object, fault) < 0)
        return where[0] ? field_fault(fault, where, "") : -1;
    json_object_object_foreach(object, name, value) {
        (void)value;
        if (index_of(name, names) < 0) {
            fault_invalid(fault, "unknown field");
            suggest(fault, name, names);
            return field_fault(fault, where, name[0] ? name : "\"\"");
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
