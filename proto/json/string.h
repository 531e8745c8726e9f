/* What the JSON reader and writer share about strings. Private to them. */
#pragma once

#include "proto/json/json.h"

/* The length of the leading run of ASCII that JSON carries as it is: no quote, backslash or control character. */
size_t json_plain_bytes(const uint8_t *text, size_t size);

/* A JSON string that is written out quickly however long it is. */
struct json_object *json_new_string(const char *text, size_t size);
