/* What the unit tests share. Each test runs in its own process, in an empty folder of its own. */
#pragma once

#include "proto/wire/request.h"

#include <check.h>

/* Each test file defines this. */
void add_tests(TCase *tests);

#define add_table_test(tests, test, table) tcase_add_loop_test(tests, test, 0, COUNT(table))

struct refusal {
    const char *input, *message; /* a part of the message */
    enum reason reason;
};

void assert_refused(int status, const struct error *error, enum reason reason, const char *message);
void assert_accepted(int status, const struct error *error);

/* Formats, then turns ' into ", which keeps JSON readable in C. Valid until the next call. */
PRINTF_LIKE(1) const char *quoted(const char *format, ...);

/* `piece` written `count` times. The caller frees it. */
char *repeated(const char *piece, size_t count);

void write_text(const char *path, const char *text);

/* Decodes a payload with a valid header and these members, in quoted's spelling, in its scope and task. */
int decode_request(const char *scope, const char *task, struct request *out, struct error *error);

#define ANY_KEY_ID "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
