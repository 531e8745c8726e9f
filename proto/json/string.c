#include "proto/json/string.h"

#include <limits.h>

#define LONG_STRING_BYTES 64

typedef int8_t block __attribute__((vector_size(16)));

size_t json_plain_bytes(const uint8_t *text, size_t size)
{
    size_t at = 0;

    for (; size - at >= sizeof(block); at += sizeof(block)) {
        block bytes;
        uint64_t found[2];
        memcpy(&bytes, text + at, sizeof(bytes));
        /* The comparison is signed, so bytes beyond ASCII are below the space too. */
        block special = (bytes < ' ') | (bytes == '"') | (bytes == '\\');
        memcpy(found, &special, sizeof(found));
        if (found[0] | found[1])
            break;
    }
    while (at < size && text[at] >= ' ' && text[at] < 0x80 && text[at] != '"' && text[at] != '\\')
        at++;
    return at;
}

static void append(struct printbuf *out, const void *text, size_t size)
{
    if (printbuf_memappend(out, text, (int)size) < 0)
        abort();
}

static void append_special(struct printbuf *out, uint8_t byte)
{
    static const char hex[] = "0123456789abcdef";
    static const char letters[0x80] = {
        ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't',
    };

    if (byte >= 0x80)
        append(out, &byte, 1);
    else if (letters[byte])
        append(out, (char[]){ '\\', letters[byte] }, 2);
    else
        append(out, (char[]){ '\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15] }, 6);
}

static void write_string(struct printbuf *out, const char *text, size_t size)
{
    append(out, "\"", 1);
    for (size_t at = 0; at < size;) {
        size_t plain = json_plain_bytes((const uint8_t *)text + at, size - at);
        append(out, text + at, plain);
        at += plain;
        if (at < size)
            append_special(out, (uint8_t)text[at++]);
    }
    append(out, "\"", 1);
}

/* Stands in for json-c's writer, which looks at one byte at a time. */
static int write_long_string(struct json_object *string, struct printbuf *out, UNUSED int level, UNUSED int flags)
{
    write_string(out, json_object_get_string(string), (size_t)json_object_get_string_len(string));
    return 0;
}

struct json_object *json_new_string(const char *text, size_t size)
{
    struct json_object *string = must(size < INT_MAX ? json_object_new_string_len(text, (int)size) : NULL);
    if (size >= LONG_STRING_BYTES)
        json_object_set_serializer(string, write_long_string, NULL, NULL);
    return string;
}
