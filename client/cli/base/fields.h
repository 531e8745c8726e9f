/* Lenient look-ups beside those of proto/json/json.h: a reply may lack any field, or hold anything in it. */
#pragma once

#include "proto/json/json.h"

/* Each is 0 for a value of another type, on which json-c's iterators would abort. */
static inline size_t list_length(struct json_object *list)
{
    return json_object_is_type(list, json_type_array) ? get_length(list) : 0;
}

static inline void list_extend(struct json_object *list, struct json_object *more)
{
    for (size_t i = 0; i < list_length(more); i++)
        json_object_array_add(list, json_object_get(json_object_array_get_idx(more, i)));
}

static inline size_t field_count(struct json_object *object)
{
    return json_object_is_type(object, json_type_object) ? get_length(object) : 0;
}

static inline const char *text_or(struct json_object *object, const char *name, const char *otherwise)
{
    const char *text = get_string(object, name);

    return text ? text : otherwise;
}

static inline bool has_text(struct json_object *object, const char *name, const char *expected)
{
    const char *text = get_string(object, name);

    return text && strcmp(text, expected) == 0;
}

/* The field, made empty first if it is absent. */
static inline struct json_object *ensure_object(struct json_object *object, const char *name)
{
    return get_field(object, name) ? get_field(object, name) : put_object(object, name);
}

static inline struct json_object *ensure_array(struct json_object *object, const char *name)
{
    return get_field(object, name) ? get_field(object, name) : put_array(object, name);
}
