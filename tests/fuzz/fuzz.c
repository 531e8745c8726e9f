#include "tests/fuzz/fuzz.h"

#include "proto/base/utf8.h"

#include <stdio.h>

void property_broken(const char *file, int line, const char *property)
{
    (void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

bool accepted(int status, const struct error *error)
{
    if (status >= 0)
        return true;
    size_t length = strnlen(error->message, sizeof error->message);
    REQUIRE(error->reason < REASON_COUNT);
    REQUIRE(length > 0 && length < sizeof error->message);
    REQUIRE(utf8_is_printable(error->message, length));
    return false;
}

char *text_copy(const uint8_t *data, size_t size)
{
    return memcpy(must(calloc(size + 1, 1)), data, size);
}

bool is_plain_relative_path(const char *path)
{
    auto_free char *framed = NULL;

    REQUIRE(asprintf(&framed, "/%s/", path) > 0);
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}

bool is_plain_absolute_path(const char *path)
{
    return path[0] == '/' && (!path[1] || is_plain_relative_path(path + 1));
}

void require_round_trip(struct json_object *json)
{
    auto_json struct json_object *again = NULL;
    struct error error;
    size_t size = 0;
    const char *text = json_text(json, &size);

    REQUIRE(!memchr(text, '\n', size));
    REQUIRE(json_parse(text, size, &again, &error) == 0);
    REQUIRE(json_object_equal(json, again));
}
