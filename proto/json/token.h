/* The JSON reader's position, its complaints, and its strings and numbers. Private to the reader. */
#pragma once

#include "proto/json/json.h"

struct reader {
    const uint8_t *start, *at, *end;
    size_t values;
    struct error *error;
};

struct string_token {
    const char *text; /* in the input, or in `unescaped`; not ended by a NUL */
    size_t size;
    char *unescaped; /* the caller frees it; NULL if the string had no escape */
};

/* The next byte, or -1 at the end. */
static inline int reader_peek(const struct reader *reader)
{
    return reader->at < reader->end ? *reader->at : -1;
}

bool reader_sees(const struct reader *reader, const char *text);
bool reader_takes(struct reader *reader, const char *text);

/* Each returns -1 and names the line and column of reader->at. */
PRINTF_LIKE(2) int reader_refuse(const struct reader *reader, const char *format, ...);
int reader_expected(const struct reader *reader, const char *what);

int reader_string(struct reader *reader, struct string_token *out);
int reader_number(struct reader *reader, struct json_object **out);
