/* What the fuzz targets share. A target hands its input to each parser of its group. */
#pragma once

#include "proto/json/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void property_broken(const char *file, int line, const char *property);
#define REQUIRE(property) ((property) ? (void)0 : property_broken(__FILE__, __LINE__, #property))

/* Returns whether `status` is a success. A refusal must have a reason and a message that is safe to log. */
bool accepted(int status, const struct error *error);

/* The input with a NUL after it. The caller frees it. */
char *text_copy(const uint8_t *data, size_t size);

/* Not empty, and with no empty, "." or ".." component. */
bool is_plain_relative_path(const char *path);
bool is_plain_absolute_path(const char *path);

/* What we write, our reader takes back unchanged. */
void require_round_trip(struct json_object *json);
