/* The strict JSON reader's grammar. Its recursion is bounded by DOCUMENT_MAX_DEPTH. */
#include "proto/base/text.h"
#include "proto/json/string.h"
#include "proto/json/token.h"

#include <ctype.h>
#include <stdio.h>

/* The way from the top to the value being read, so that a mistake can name its field. */
struct place {
    const struct place *parent;
    const char *name; /* NULL in an array */
    size_t index;
    unsigned depth;
};

// NOLINTBEGIN(misc-no-recursion)
static int read_value(struct reader *reader, const struct place *place, struct json_object **out);

static void write_place(const struct place *place, char *out, size_t size)
{
    if (!place->parent)
        return;
    write_place(place->parent, out, size);
    size_t used = strlen(out);
    if (place->name)
        (void)snprintf(out + used, size - used, "%s%.60s", used ? "." : "", place->name);
    else
        (void)snprintf(out + used, size - used, "[%zu]", place->index);
}

/* Adds the field to the error that was just set. */
static int name_place(const struct reader *reader, const struct place *place)
{
    char field[FIELD_NAME_BYTES] = "";
    write_place(place, field, sizeof(field));
    return field[0] ? error_invalid(reader->error, "%s (in %s)", reader->error->message, field) : -1;
}

static int next_token(struct reader *reader)
{
    for (;; reader->at++) {
        int next = reader_peek(reader);
        if (next != ' ' && next != '\n' && next != '\r' && next != '\t')
            return next;
    }
}

static int read_member(struct reader *reader, struct place *place, struct json_object *object)
{
    struct string_token token;
    struct json_object *value = NULL;

    if (next_token(reader) != '"')
        return reader_expected(reader, "a field name in double quotes");
    const struct reader before = *reader;
    if (reader_string(reader, &token) < 0)
        return name_place(reader, place->parent);
    auto_free char *name = must(strndup(token.text, token.size));
    free(token.unescaped);

    if (strlen(name) != token.size) {
        reader_refuse(&before, "NUL in a field name, after \"%.80s\"", name);
        return name_place(reader, place->parent);
    }
    if (json_object_object_get_ex(object, name, NULL)) {
        reader_refuse(&before, "duplicate key \"%.80s\"", name);
        return name_place(reader, place->parent);
    }
    if (next_token(reader) != ':')
        return reader_expected(reader, "':' after the field name");
    reader->at++;

    struct place member = *place;
    member.name = name;
    if (read_value(reader, &member, &value) < 0)
        return -1;
    if (json_object_object_add_ex(object, name, value, JSON_C_OBJECT_ADD_KEY_IS_NEW) < 0)
        abort();
    return 0;
}

static int read_item(struct reader *reader, struct place *place, struct json_object *array)
{
    struct json_object *value = NULL;

    if (read_value(reader, place, &value) < 0)
        return -1;
    if (json_object_array_add(array, value) < 0)
        abort();
    place->index++;
    return 0;
}

static int read_container(struct reader *reader, const struct place *place, struct json_object **out)
{
    bool is_object = *reader->at == '{';
    int closer = is_object ? '}' : ']';
    struct place inner = { .parent = place, .depth = place->depth + 1 };

    if (inner.depth > JSON_MAX_DEPTH)
        return reader_refuse(reader, "nesting is too deep: more than %d levels", JSON_MAX_DEPTH);
    auto_json struct json_object *container = must(is_object ? json_object_new_object() : json_object_new_array_ext(4));

    reader->at++;
    while (next_token(reader) != closer) {
        if ((is_object ? read_member : read_item)(reader, &inner, container) < 0)
            return -1;
        if (next_token(reader) == closer)
            break;
        const struct reader comma = *reader;
        if (!reader_takes(reader, ","))
            return reader_expected(reader, is_object ? "',' or '}'" : "',' or ']'");
        if (next_token(reader) == closer)
            return reader_refuse(&comma, "trailing comma before '%c'; remove it", closer);
    }
    reader->at++;
    *out = json_object_get(container);
    return 0;
}

static int read_scalar(struct reader *reader, struct json_object **out)
{
    int next = reader_peek(reader);

    if (next == '"') {
        struct string_token token;
        if (reader_string(reader, &token) < 0)
            return -1;
        *out = json_new_string(token.text, token.size);
        free(token.unescaped);
        return 0;
    }
    if (isdigit(next) || (next == '-' && !reader_sees(reader, "-Infinity")))
        return reader_number(reader, out);
    if (reader_takes(reader, "true") || reader_takes(reader, "false")) {
        *out = must(json_object_new_boolean(next == 't'));
        return 0;
    }
    *out = NULL;
    return reader_takes(reader, "null") ? 0 : reader_expected(reader, "a value");
}

static int read_value(struct reader *reader, const struct place *place, struct json_object **out)
{
    int next = next_token(reader);

    if (++reader->values > JSON_MAX_VALUES)
        return reader_refuse(reader, "too many values: more than %d", JSON_MAX_VALUES);
    if (next == '{' || next == '[')
        return read_container(reader, place, out);
    return read_scalar(reader, out) < 0 ? name_place(reader, place) : 0;
}
// NOLINTEND(misc-no-recursion)

int json_parse(const void *text, size_t size, struct json_object **out, struct error *error)
{
    const uint8_t *start = size > 0 ? text : "";
    struct reader reader = { .start = start, .at = start, .end = start + size, .error = error };
    const struct place top = { 0 };
    auto_json struct json_object *value = NULL;

    *out = NULL;
    if (next_token(&reader) < 0)
        return reader_refuse(&reader, "the text is empty");
    if (read_value(&reader, &top, &value) < 0)
        return -1;
    if (next_token(&reader) >= 0)
        return reader_expected(&reader, "no trailing text after the document");
    *out = json_object_get(value);
    return 0;
}

int json_parse_object(const void *text, size_t size, struct json_object **out, struct error *error)
{
    if (json_parse(text, size, out, error) < 0)
        return -1;
    if (json_object_is_type(*out, json_type_object))
        return 0;
    error_invalid(error, "expected a JSON object, {...}, not %s", json_kind(*out));
    json_object_put(*out);
    *out = NULL;
    return -1;
}

int json_read_file(const char *path, size_t max_bytes, struct json_object **out, struct error *error)
{
    struct bytes text;

    *out = NULL;
    if (text_read_file(path, max_bytes, &text, error) < 0)
        return -1;
    int status = json_parse_object(text.data, text.size, out, error);
    free(text.data);
    return status < 0 ? error_prefix(error, "%s", file_label(path)) : 0;
}
