/* JSON: a strict reader that builds json-c objects, and typed access to their fields. */
#pragma once

#include "proto/base/error.h"

#include <json-c/json.h>

#define JSON_MAX_DEPTH 32
#define JSON_MAX_VALUES 200000
#define FIELD_NAME_BYTES 192 /* room for a dotted path in a message */
#define MESSAGE_MAX_BYTES (32 * MIB)

static inline void json_drop(struct json_object **object)
{
    json_object_put(*object);
}
#define auto_json __attribute__((cleanup(json_drop)))

/*
 * RFC 8259 and nothing more: refuses duplicate keys, NUL in a key, broken UTF-8, lone surrogates, integers beyond
 * int64, NaN and trailing bytes, naming line and column. JSON's null is a NULL *out, hence the status.
 */
int json_parse(const void *text, size_t size, struct json_object **out, struct error *error);

/* The same, for JSON that must be an object. */
int json_parse_object(const void *text, size_t size, struct json_object **out, struct error *error);

/* A file as people save it (see text_read_file), holding one object. Errors begin with the path. */
int json_read_file(const char *path, size_t max_bytes, struct json_object **out, struct error *error);

/* One line of compact JSON, owned by `object`. `size` may be NULL. */
const char *json_text(struct json_object *object, size_t *size);

/* "an array", "a string" and so on, for messages. */
const char *json_kind(struct json_object *value);

/*
 * Readers. `where` is the dotted path of `object` ("" at the top), for messages. Each returns 1 and writes *out if the
 * field is there, 0 if it is absent, and -1 if it is of the wrong type or out of range. Results are borrowed.
 */
int field_object(struct json_object *object, const char *where, const char *name, struct json_object **out,
                 struct error *error);
int field_array(struct json_object *object, const char *where, const char *name, size_t max_items,
                struct json_object **out, struct error *error);
/* Refuses NUL inside the string. */
int field_string(struct json_object *object, const char *where, const char *name, size_t max_bytes, const char **out,
                 struct error *error);
int field_integer(struct json_object *object, const char *where, const char *name, int64_t min, int64_t max,
                  int64_t *out, struct error *error);
int field_bool(struct json_object *object, const char *where, const char *name, bool *out, struct error *error);
/* Decodes base64; the caller frees out->data. */
int field_bytes(struct json_object *object, const char *where, const char *name, size_t max_bytes, struct bytes *out,
                struct error *error);
/* A string that is one of the NULL-ended `names`; *out is its index. */
int field_choice(struct json_object *object, const char *where, const char *name, const char *const *names, int *out,
                 struct error *error);
/* Turns a reader's 0 into an error: field_required(field_string(...), where, name, error). */
int field_required(int found, const char *where, const char *name, struct error *error);
/* Refuses the first field that is not in the NULL-ended `names`, suggesting the nearest one. */
int fields_known(struct json_object *object, const char *where, const char *const *names, struct error *error);

/* Readers of a bare value, such as an array's item. Each returns 0, or -1 with an error that names no field yet. */
int value_expect(struct json_object *value, enum json_type type, struct error *error);
int value_string(struct json_object *value, size_t max_bytes, const char **out, struct error *error);
int value_integer(struct json_object *value, int64_t min, int64_t max, int64_t *out, struct error *error);
int value_choice(struct json_object *value, const char *const *names, int *out, struct error *error);
/* Put "where.name: " or "where.name[index]: " before the error's message, and return -1. */
int field_error(struct error *error, const char *where, const char *name);
int item_error(struct error *error, const char *where, const char *name, size_t index);

/* Lenient look-ups, for replies: NULL or 0 when absent or of another type. `object` may be NULL. */
struct json_object *get_field(struct json_object *object, const char *name);
const char *get_string(struct json_object *object, const char *name);
int64_t get_integer(struct json_object *object, const char *name);
size_t get_length(struct json_object *value); /* of an array or object */

/* Writers. put_field takes `value`; a NULL string is JSON's null; put_object and put_array lend the new child. */
void put_field(struct json_object *object, const char *name, struct json_object *value);
void put_string(struct json_object *object, const char *name, const char *value);
void put_integer(struct json_object *object, const char *name, int64_t value);
void put_bool(struct json_object *object, const char *name, bool value);
void put_bytes(struct json_object *object, const char *name, const void *data, size_t size);
struct json_object *put_object(struct json_object *object, const char *name);
struct json_object *put_array(struct json_object *object, const char *name);
struct json_object *append_object(struct json_object *array);
void append_string(struct json_object *array, const char *value);
