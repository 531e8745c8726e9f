/* What anyone who can connect reaches: the framer, the JSON reader and base64. */
#include "tests/fuzz/fuzz.h"

#include "daemon/core/connection/framer.h"
#include "proto/base/base64.h"

#include <sodium.h>

/* The part of the stream that the framer has yet to account for. */
struct stream {
    const char *at, *end;
    size_t max_bytes;
};

/* The next line that the framer owes its sink, found with the whole stream in view. */
static bool next_line(struct stream *stream, const char **line, size_t *size)
{
    while (stream->at < stream->end) {
        const char *end = memchr(stream->at, '\n', (size_t)(stream->end - stream->at));
        *line = stream->at;
        *size = (size_t)((end ? end : stream->end) - *line);
        stream->at = end ? end + 1 : stream->end;
        if (*size > stream->max_bytes || (end && strspn(*line, " \t\r") < *size))
            return true;
    }
    return false;
}

static void compare_line(void *context, const char *line, size_t size)
{
    struct stream *stream = context;
    const char *owed = NULL;
    size_t owed_size = 0;

    REQUIRE(next_line(stream, &owed, &owed_size));
    if (owed_size > stream->max_bytes)
        REQUIRE(!line);
    else
        REQUIRE(line && size == owed_size && memcmp(line, owed, size) == 0);
}

/* The lines do not depend on how the stream is cut into reads. */
static void check_framer(const char *text, size_t size, size_t read_bytes, size_t max_bytes)
{
    struct stream stream = { text, text + size, max_bytes };
    struct framer framer = { 0 };
    const char *owed = NULL;
    size_t owed_size = 0;

    for (size_t at = 0; at < size; at += read_bytes) {
        size_t count = MIN(read_bytes, size - at);
        bool ended = framer_feed(&framer, text + at, count, max_bytes, compare_line, &stream);
        REQUIRE(ended == (memchr(text + at, '\n', count) != NULL));
        REQUIRE(framer.held_bytes <= max_bytes);
        REQUIRE(framer_is_mid_line(&framer) == (text[at + count - 1] != '\n'));
    }
    REQUIRE(!next_line(&stream, &owed, &owed_size));
    framer_clear(&framer);
}

/* json-c's own reader is laxer than ours, so it must take whatever we take. */
static void check_json(const uint8_t *data, const char *text, size_t size)
{
    auto_json struct json_object *json = NULL;
    struct error error = { 0 };

    if (!accepted(json_parse(data, size, &json, &error), &error))
        return;
    require_round_trip(json);

    struct json_tokener *reader = must(json_tokener_new_ex(JSON_MAX_DEPTH + 1));
    auto_json struct json_object *theirs = json_tokener_parse_ex(reader, text, (int)size + 1);
    REQUIRE(json_tokener_get_error(reader) == json_tokener_success);
    /* It takes some valid surrogate pairs for broken ones. */
    REQUIRE(json_object_equal(json, theirs) || strcasestr(text, "\\ud"));
    json_tokener_free(reader);
}

static void check_base64_decoding(const char *text, size_t size)
{
    static const int variants[] = { sodium_base64_VARIANT_ORIGINAL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING,
                                    sodium_base64_VARIANT_URLSAFE, sodium_base64_VARIANT_URLSAFE_NO_PADDING };
    auto_free uint8_t *theirs = must(malloc(size + 1));
    struct bytes ours = { 0 };
    size_t their_size = 0;
    bool ascii = true, valid = false;

    /* libsodium 1.0.18 takes bytes above 127 for digits. */
    for (size_t i = 0; i < size; i++)
        ascii &= (uint8_t)text[i] < 128;
    for (size_t i = 0; i < COUNT(variants) && ascii && !valid; i++)
        valid = sodium_base642bin(theirs, size, text, size, NULL, &their_size, NULL, variants[i]) == 0;
    REQUIRE((base64_decode(text, size, &ours) == 0) == valid);
    if (valid)
        REQUIRE(ours.size == their_size && memcmp(ours.data, theirs, their_size) == 0 && ours.data[ours.size] == 0);
    free(ours.data);
}

static void check_base64_encoding(const uint8_t *data, size_t size)
{
    auto_free char *ours = must(calloc(BASE64_BYTES(size) + 1, 1));
    auto_free char *theirs = must(malloc(BASE64_BYTES(size) + 1));

    base64_encode(ours, data, size);
    sodium_bin2base64(theirs, BASE64_BYTES(size) + 1, data, size, sodium_base64_VARIANT_ORIGINAL);
    REQUIRE(strcmp(ours, theirs) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = text_copy(data, size);

    if (size > 0)
        check_framer(text, size, 1 + data[0] % 64, data[size - 1]);
    check_json(data, text, size);
    check_base64_decoding((const char *)data, size);
    check_base64_encoding(data, size);
    return 0;
}
