#include "proto/json/token.h"

#include "proto/base/utf8.h"
#include "proto/json/string.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define NUMBER_MAX_BYTES 128

bool reader_sees(const struct reader *reader, const char *text)
{
    size_t size = strlen(text);
    return (size_t)(reader->end - reader->at) >= size && memcmp(reader->at, text, size) == 0;
}

bool reader_takes(struct reader *reader, const char *text)
{
    if (!reader_sees(reader, text))
        return false;
    reader->at += strlen(text);
    return true;
}

int reader_refuse(const struct reader *reader, const char *format, ...)
{
    char cause[256];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);

    size_t line = 1;
    const uint8_t *line_start = reader->start;
    for (const uint8_t *at = reader->start; at < reader->at; at++) {
        if (*at == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    size_t column = utf8_count_characters((const char *)line_start, (size_t)(reader->at - line_start)) + 1;
    return error_invalid(reader->error, "invalid JSON at line %zu, column %zu: %s", line, column, cause);
}

int reader_expected(const struct reader *reader, const char *what)
{
    static const struct {
        const char *cause, *signs[5];
    } habits[] = {
        { "JSON has no comments; remove this one", { "//", "/*", "#" } },
        { "single quotes are not JSON; use double quotes", { "'" } },
        { "curly quotes are not JSON; use straight double quotes", { "\u201c", "\u201d", "\u2018", "\u2019" } },
        { "JSON has no NaN or Infinity", { "NaN", "Infinity", "-Infinity" } },
        { "true, false and null are spelled so, in lower case", { "True", "False", "None" } },
        { "a byte-order mark is not allowed here", { "\ufeff" } },
        { "a no-break space is not JSON; use an ordinary space", { "\u00a0" } },
    };

    for (size_t i = 0; i < COUNT(habits); i++)
        for (const char *const *sign = habits[i].signs; *sign; sign++)
            if (reader_sees(reader, *sign))
                return reader_refuse(reader, "%s", habits[i].cause);

    int next = reader_peek(reader);
    if (next < 0)
        return reader_refuse(reader, "expected %s, but the text ends", what);
    if (next < ' ' || next > '~')
        return reader_refuse(reader, "expected %s, found the byte 0x%02x", what, (unsigned)next);
    return reader_refuse(reader, "expected %s, found '%c'", what, next);
}

/* Takes \uXXXX, or returns -1. */
static int32_t take_code_unit(struct reader *reader)
{
    int32_t unit = 0;

    if (!reader_takes(reader, "\\u"))
        return -1;
    for (int i = 0; i < 4; i++, reader->at++) {
        int digit = reader_peek(reader);
        if (!isxdigit(digit))
            return -1;
        unit = unit * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return unit;
}

/* Takes the escape at reader->at and returns the character that it stands for. */
static int32_t take_escape(struct reader *reader)
{
    static const char meanings[256] = {
        ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t',
    };
    const struct reader before = *reader;

    if (reader->end - reader->at >= 2 && meanings[reader->at[1]]) {
        reader->at += 2;
        return (uint8_t)meanings[before.at[1]];
    }
    int32_t high = take_code_unit(reader);
    if (high < 0)
        return reader_refuse(&before, "bad escape in a string; a backslash itself is written \\\\");
    if (high < 0xd800 || high > 0xdfff)
        return high;
    int32_t low = take_code_unit(reader);
    if (high > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return reader_refuse(&before, "lone surrogate \\u%04x in a string", (unsigned)high);
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

/* Moves to the closing quote, checking everything on the way. With `out`, also writes the string's bytes there. */
static int walk_string(struct reader *reader, uint8_t *out, size_t *size)
{
    for (*size = 0;;) {
        const uint8_t *piece = reader->at;
        size_t left = (size_t)(reader->end - piece), length = json_plain_bytes(piece, left);
        uint8_t character[4];

        if (length > 0) {
            reader->at += length;
        } else if (left == 0) {
            return reader_refuse(reader, "the text ends inside a string");
        } else if (*piece == '"') {
            return 0;
        } else if (*piece == '\\') {
            int32_t code = take_escape(reader);
            if (code < 0)
                return -1;
            length = utf8_encode((uint32_t)code, character);
            piece = character;
        } else if (*piece == '\n' || *piece == '\r') {
            return reader_refuse(reader, "line break inside a string; close the quote, or write \\n");
        } else if (*piece < ' ') {
            return reader_refuse(reader, "control character inside a string; write \\u%04x", *piece);
        } else {
            length = utf8_character_bytes(piece, left);
            if (length == 0)
                return reader_refuse(reader, "broken UTF-8 in a string");
            reader->at += length;
        }
        if (out)
            memcpy(out + *size, piece, length);
        *size += length;
    }
}

int reader_string(struct reader *reader, struct string_token *out)
{
    reader->at++;
    struct reader again = *reader;

    *out = (struct string_token){ .text = (const char *)reader->at };
    if (walk_string(reader, NULL, &out->size) < 0)
        return -1;
    /* Every escape is longer than what it stands for, so equal lengths mean that the input can be used as it is. */
    if (out->size != (size_t)(reader->at - again.at)) {
        out->text = out->unescaped = must(malloc(out->size + 1));
        walk_string(&again, (uint8_t *)out->unescaped, &out->size);
    }
    reader->at++;
    return 0;
}

static int take_digits(struct reader *reader)
{
    if (!isdigit(reader_peek(reader)))
        return reader_expected(reader, "a digit");
    while (isdigit(reader_peek(reader)))
        reader->at++;
    return 0;
}

static int take_number(struct reader *reader)
{
    reader_takes(reader, "-");
    const struct reader first_digit = *reader;
    if (take_digits(reader) < 0)
        return -1;
    if (*first_digit.at == '0' && reader->at - first_digit.at > 1)
        return reader_refuse(&first_digit, "a number may not have a leading zero");
    if (reader_takes(reader, ".") && take_digits(reader) < 0)
        return -1;
    if (reader_takes(reader, "e") || reader_takes(reader, "E")) {
        if (!reader_takes(reader, "+"))
            reader_takes(reader, "-");
        if (take_digits(reader) < 0)
            return -1;
    }
    if (isalpha(reader_peek(reader)))
        return reader_refuse(reader, "letters after a number; a value with a unit needs double quotes");
    return 0;
}

int reader_number(struct reader *reader, struct json_object **out)
{
    const struct reader before = *reader;
    char text[NUMBER_MAX_BYTES + 1];

    if (take_number(reader) < 0)
        return -1;
    size_t size = (size_t)(reader->at - before.at);
    if (size > NUMBER_MAX_BYTES)
        return reader_refuse(&before, "a number is longer than %d characters", NUMBER_MAX_BYTES);
    memcpy(text, before.at, size);
    text[size] = '\0';

    if (strpbrk(text, ".eE")) {
        double value = strtod(text, NULL);
        if (!isfinite(value))
            return reader_refuse(&before, "the number %s is out of range", text);
        *out = must(json_object_new_double_s(value, text));
        return 0;
    }
    errno = 0;
    int64_t value = strtoll(text, NULL, 10);
    if (errno == ERANGE)
        return reader_refuse(&before, "the number %s is out of range: it does not fit in 64 signed bits", text);
    *out = must(json_object_new_int64(value));
    return 0;
}
