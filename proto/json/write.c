/* Building JSON and writing it out. */
#include "proto/base/base64.h"
#include "proto/json/string.h"

const char *json_text(struct json_object *object, size_t *size)
{
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    return must((void *)json_object_to_json_string_length(object, flags, size));
}

static struct json_object *string_or_null(const char *value)
{
    return value ? json_new_string(value, strlen(value)) : NULL;
}

static struct json_object *append(struct json_object *array, struct json_object *value)
{
    if (json_object_array_add(array, value) < 0)
        abort();
    return value;
}

void put_field(struct json_object *object, const char *name, struct json_object *value)
{
    if (json_object_object_add(object, name, value) < 0)
        abort();
}

void put_string(struct json_object *object, const char *name, const char *value)
{
    put_field(object, name, string_or_null(value));
}

void put_integer(struct json_object *object, const char *name, int64_t value)
{
    put_field(object, name, must(json_object_new_int64(value)));
}

void put_bool(struct json_object *object, const char *name, bool value)
{
    put_field(object, name, must(json_object_new_boolean(value)));
}

void put_bytes(struct json_object *object, const char *name, const void *data, size_t size)
{
    auto_free char *text = must(malloc(BASE64_BYTES(size) + 1));
    base64_encode(text, data, size);
    put_field(object, name, json_new_string(text, BASE64_BYTES(size)));
}

struct json_object *put_object(struct json_object *object, const char *name)
{
    struct json_object *child = must(json_object_new_object());
    put_field(object, name, child);
    return child;
}

struct json_object *put_array(struct json_object *object, const char *name)
{
    struct json_object *child = must(json_object_new_array());
    put_field(object, name, child);
    return child;
}

struct json_object *append_object(struct json_object *array)
{
    return append(array, must(json_object_new_object()));
}

void append_string(struct json_object *array, const char *value)
{
    append(array, string_or_null(value));
}
