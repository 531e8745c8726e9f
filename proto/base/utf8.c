#include "proto/base/utf8.h"

size_t utf8_character_bytes(const uint8_t *text, size_t size)
{
    if (size == 0)
        return 0;
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;

    size_t length = 2 + (size_t)(text[0] >= 0xe0) + (size_t)(text[0] >= 0xf0);
    if (size < length)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;

    bool overlong = (text[0] == 0xe0 && text[1] < 0xa0) || (text[0] == 0xf0 && text[1] < 0x90);
    bool surrogate = text[0] == 0xed && text[1] >= 0xa0;
    bool beyond_unicode = text[0] == 0xf4 && text[1] >= 0x90;
    return overlong || surrogate || beyond_unicode ? 0 : length;
}

size_t utf8_encode(uint32_t code, uint8_t out[4])
{
    static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
    size_t last = (size_t)(code >= 0x80) + (size_t)(code >= 0x800) + (size_t)(code >= 0x10000);

    for (size_t i = last; i > 0; i--, code >>= 6)
        out[i] = 0x80 | (code & 0x3f);
    out[0] = (uint8_t)(leads[last] | code);
    return last + 1;
}

size_t utf8_count_characters(const char *text, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += ((uint8_t)text[i] & 0xc0) != 0x80;
    return count;
}

static size_t printable_character_bytes(const char *text, size_t size)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t length = utf8_character_bytes(bytes, size);
    uint32_t code = length > 1 ? bytes[0] & (0x7fU >> length) : bytes[0];

    for (size_t i = 1; i < length; i++)
        code = code << 6 | (bytes[i] & 0x3f);
    bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    bool rearranges = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return control || rearranges ? 0 : length;
}

bool utf8_is_printable(const char *text, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t length = printable_character_bytes(text + at, size - at);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

void utf8_make_printable(char *text)
{
    for (size_t at = 0, size = strlen(text); at < size;) {
        size_t length = printable_character_bytes(text + at, size - at);
        if (length == 0)
            text[at++] = '?';
        at += length;
    }
}

/* The length of the space or backslash at `text`, or 0. */
static size_t separator_bytes(const char *text)
{
    static const char *const separators[] = { " ",      "\\",     "\u00a0", "\u1680", "\u202f",
                                              "\u205f", "\u2800", "\u3000", "\u3164" };

    for (size_t i = 0; i < COUNT(separators); i++)
        if (strncmp(text, separators[i], strlen(separators[i])) == 0)
            return strlen(separators[i]);
    bool is_sized_space = strncmp(text, "\xe2\x80", 2) == 0 && (uint8_t)text[2] >= 0x80 && (uint8_t)text[2] <= 0x8a;
    return is_sized_space ? 3 : 0; /* U+2000 to U+200A */
}

struct word utf8_as_word(const char *text)
{
    static const char digits[] = "0123456789abcdef";
    struct word word = { "" };

    for (size_t used = 0, to_escape = 0; *text && used + 4 < sizeof word.text; text++) {
        to_escape = to_escape ? to_escape : separator_bytes(text);
        if (to_escape == 0) {
            word.text[used++] = *text;
            continue;
        }
        const char escape[] = { '\\', 'x', digits[(uint8_t)*text >> 4], digits[*text & 15] };
        memcpy(word.text + used, escape, sizeof escape);
        used += sizeof escape;
        to_escape--;
    }
    return word;
}
