/* Readers for the values that requests, grants and settings have in common. They return as json.h's do. */
#pragma once

#include "proto/json/json.h"
#include "proto/scope/limit.h"
#include "proto/scope/scope.h"

/* Drops, in place, "." components and doubled or trailing slashes. Refuses ".." and unprintable characters. */
int path_tidy(char *path, struct error *error);

/* The same for a name or pattern that must stay beneath the workspace. */
int path_tidy_relative(char *path, struct error *error);
/* An absolute path, tidied. The caller frees it. */
int value_path(struct json_object *value, char **out, struct error *error);
int field_path(struct json_object *object, const char *where, const char *name, char **out, struct error *error);

int value_host(struct json_object *value, const char **out, struct error *error);

/* An image's name, or its digest. */
int field_image(struct json_object *object, const char *where, const char *name, const char **out, struct error *error);

/* An array of TCP ports; repeats are dropped. */
int field_ports(struct json_object *object, const char *where, const char *name, struct port_list *out,
                struct error *error);

/* An integer from min to max, or for a duration or size also a string such as "2s" or "256M". */
int field_amount(struct json_object *object, const char *where, const char *name, enum limit_unit unit, uint64_t min,
                 uint64_t max, uint64_t *out, struct error *error);
