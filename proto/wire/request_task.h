/* A payload's "task": what runs in the sandbox. */
#pragma once

#include "proto/json/json.h"
#include "proto/scope/scope.h"

struct task_file {
    const char *name; /* relative to /work, with no empty, "." or ".." component */
    struct bytes content;
    bool executable;
};

struct task {
    size_t arg_count, variable_count, file_count, pattern_count;
    const char **args;
    char **variables; /* NAME=VALUE */
    const char *cwd;  /* NULL for /work; a relative one starts there */
    struct bytes input;
    const char *stdin_file; /* in the sandbox, or NULL; a relative one starts in /work */
    bool stream_stdin, stream_output;
    bool builtin;
    struct terminal_size terminal; /* no rows for none */
    struct task_file *files;
    const char **patterns; /* relative to /work */
};

int request_decode_task(struct json_object *object, const char *work_dir, struct task *out, struct error *error);

/* The "env" and "cwd" of a payload that opens a session. */
int request_decode_defaults(struct json_object *payload, struct task *out, struct error *error);

/* "rows" and "columns", which are both required. */
int request_decode_terminal(struct json_object *object, const char *where, struct terminal_size *out,
                            struct error *error);

/* Whether the sandbox has work to do before the program starts, which is kept off its clock. */
static inline bool task_has_files(const struct task *task)
{
    return task->file_count > 0 || task->stdin_file;
}

void request_clear_task(struct task *task);
