/* Checks on text that somebody else wrote. */
#pragma once

#include "proto/base/util.h"

/* The length of the well-formed character at `text`, or 0. */
size_t utf8_character_bytes(const uint8_t *text, size_t size);

/* Well-formed, with no C0 or C1 control, DEL, line separator or bidirectional override. */
bool utf8_is_printable(const char *text, size_t size);

/* Replaces, in place, each byte of whatever utf8_is_printable would refuse with '?'. */
void utf8_make_printable(char *text);

/* Writes a Unicode scalar value and returns its length. */
size_t utf8_encode(uint32_t code, uint8_t out[4]);

/* Of well-formed text. */
size_t utf8_count_characters(const char *text, size_t size);

struct word {
    char text[4 * 64 + 1]; /* a key's name always fits; other text is cut */
};

/* As one field of a line: each byte of a space of any kind, and a backslash, is written as \x20 and so on. */
struct word utf8_as_word(const char *text);
