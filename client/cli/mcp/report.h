/* A tool call's result, written for a model. The caller owns what is returned. */
#pragma once

#include "client/cli/mcp/excerpt.h"
#include "client/cli/mcp/tool.h"

/* What is kept of a call while it runs. */
struct transcript {
    struct json_object *program, *patterns; /* the task's argv[0] and collect */
    struct excerpt out, err;
};

/* Takes one of `result` and `refusal`. */
struct json_object *report_run(const struct tool *tool, const struct transcript *transcript, struct json_object *result,
                               struct json_object *refusal);

struct json_object *report_mistake(const char *message);

/* Describes the collected files in `out`, and appends the images among them to the array `images`. */
void report_files(const struct tool *tool, struct json_object *files, struct json_object *patterns, FILE *out,
                  struct json_object *images);
