#include "proto/wire/request_task.h"

#include "proto/wire/scope_field.h"

#include <stdio.h>

static int decode_args(struct json_object *task, struct task *out, size_t *bytes, struct error *error)
{
    struct json_object *argv = NULL;

    if (field_required(field_array(task, "task", "argv", TASK_MAX_ARGS, &argv, error), "task", "argv", error) < 0)
        return -1;
    out->args = must(calloc(get_length(argv) + 1, sizeof(*out->args)));
    for (size_t i = 0; i < get_length(argv); i++, out->arg_count++) {
        if (value_string(json_object_array_get_idx(argv, i), TASK_STRINGS_MAX_BYTES, &out->args[i], error) < 0)
            return item_error(error, "task", "argv", i);
        *bytes += strlen(out->args[i]) + 1;
    }
    if (!out->args[0])
        return error_invalid(error, "task.argv: must not be empty; its first item names the program");
    if (!out->args[0][0])
        return error_invalid(error, "task.argv[0]: must not be empty; it names the program");
    return 0;
}

/* Returns as field_object does, having also checked the number of members. */
static int field_map(struct json_object *task, const char *where, const char *name, size_t max_members,
                     struct json_object **out, struct error *error)
{
    int found = field_object(task, where, name, out, error);
    if (found > 0 && get_length(*out) > max_members)
        return error_invalid(error, "%s%s%s: has too many entries: %zu, and the most is %zu", where, *where ? "." : "",
                             name, get_length(*out), max_members);
    return found;
}

static int decode_variables(struct json_object *task, const char *where, struct task *out, size_t *bytes,
                            struct error *error)
{
    struct json_object *env = NULL;
    const char *field = *where ? "task.env" : "env";
    int found = field_map(task, where, "env", TASK_MAX_VARIABLES, &env, error);

    if (found <= 0)
        return found;
    out->variables = must(calloc(get_length(env) + 1, sizeof(*out->variables)));
    json_object_object_foreach(env, name, value) {
        const char *text = "";
        if (!name[0] || strchr(name, '='))
            return error_invalid(error, "%s: the name \"%.80s\" must not be empty or contain '='", field, name);
        if (value_string(value, TASK_STRINGS_MAX_BYTES, &text, error) < 0)
            return field_error(error, field, name);
        int size = asprintf(&out->variables[out->variable_count++], "%s=%s", name, text);
        if (size < 0)
            abort();
        *bytes += (size_t)size + 1;
    }
    return 0;
}

static int check_string_bytes(size_t total, struct error *error)
{
    if (total > TASK_STRINGS_MAX_BYTES)
        return error_set(error, REASON_TOO_LARGE,
                         "task.argv and task.env: are too large together: %zu bytes, and the most is %lu; "
                         "send bulk data as task.stdin or task.files",
                         total, TASK_STRINGS_MAX_BYTES);
    return 0;
}

static int check_file_name(struct json_object *files, const char *name, struct error *error)
{
    char path[SCOPE_PATH_BYTES];
    size_t size = strlen(name);

    if (size >= sizeof(path))
        return error_set(error, REASON_TOO_LARGE, "the name is too long: %zu bytes, and the most is %zu", size,
                         sizeof(path) - 1);
    memcpy(path, name, size + 1);
    if (path_tidy_relative(path, error) < 0)
        return -1;
    if (size == 0 || strcmp(path, name) != 0)
        return error_invalid(error, "the name must not have an empty or \".\" component");

    for (char *slash = strrchr(path, '/'); slash; slash = strrchr(path, '/')) {
        *slash = '\0';
        if (json_object_object_get_ex(files, path, NULL))
            return error_invalid(error, "needs \"%.100s\" as a folder, but that is a file too", path);
    }
    return 0;
}

/*
 * Bytes that are given either in base64 or as text. Returns as field_bytes does. The field is then removed, so that a
 * queued request does not hold them twice.
 */
static int take_content(struct json_object *object, const char *where, const char *base64_name, const char *text_name,
                        struct bytes *out, struct error *error)
{
    const char *text = NULL;
    int found = field_string(object, where, text_name, MESSAGE_MAX_BYTES, &text, error);

    if (found < 0)
        return -1;
    if (text && json_object_object_get_ex(object, base64_name, NULL))
        return error_invalid(error, "%s: has both %s and %s; give one of them", where, base64_name, text_name);
    if (text)
        *out = (struct bytes){ .data = must(strdup(text)), .size = strlen(text) };
    else
        found = field_bytes(object, where, base64_name, MESSAGE_MAX_BYTES, out, error);
    if (found < 0 && get_string(object, base64_name)) {
        struct error cause = *error;
        error_set(error, cause.reason, "%s; plain text goes in \"%s\"", cause.message, text_name);
    }
    json_object_object_del(object, text ? text_name : base64_name);
    return found;
}

static int decode_files(struct json_object *task, struct task *out, struct error *error)
{
    static const char *const known[] = { "data", "text", "executable", NULL };
    struct json_object *files = NULL;
    int found = field_map(task, "task", "files", TASK_MAX_FILES, &files, error);

    if (found <= 0)
        return found;
    out->files = must(calloc(get_length(files) + 1, sizeof(*out->files)));
    json_object_object_foreach(files, name, entry) {
        struct task_file *file = &out->files[out->file_count++];
        char where[FIELD_NAME_BYTES];

        file->name = name;
        (void)snprintf(where, sizeof(where), "task.files[\"%.100s\"]", name);
        if (check_file_name(files, name, error) < 0 || value_expect(entry, json_type_object, error) < 0)
            return field_error(error, where, "");
        if (fields_known(entry, where, known, error) < 0 ||
            field_bool(entry, where, "executable", &file->executable, error) < 0)
            return -1;
        found = take_content(entry, where, "data", "text", &file->content, error);
        if (found == 0)
            return error_invalid(error, "%s.data: is required but missing; give it in base64, or give \"text\"", where);
        if (found < 0)
            return -1;
    }
    return 0;
}

/* Rewrites the JSON string, so that the JSON owns the tidied pattern. */
static int decode_pattern(struct json_object *value, const char *work_dir, const char **out, struct error *error)
{
    const char *written = "";

    if (value_string(value, TASK_PATTERN_BYTES - 1, &written, error) < 0)
        return -1;
    if (!written[0])
        return error_invalid(error, "must not be empty");
    const char *below = path_below(written, work_dir);
    auto_free char *pattern = must(strdup(below ? below + strspn(below, "/") : written));
    if (path_tidy_relative(pattern, error) < 0)
        return -1;
    /* Nothing is left of a pattern that names the workspace itself, and naming a folder takes all beneath it. */
    if (!json_object_set_string(value, pattern[0] ? pattern : "**"))
        abort();
    *out = json_object_get_string(value);
    return 0;
}

static int decode_patterns(struct json_object *task, const char *work_dir, struct task *out, struct error *error)
{
    struct json_object *collect = NULL;
    int found = field_array(task, "task", "collect", TASK_MAX_PATTERNS, &collect, error);

    if (found <= 0)
        return found;
    out->patterns = must(calloc(get_length(collect) + 1, sizeof(*out->patterns)));
    for (size_t i = 0; i < get_length(collect); i++, out->pattern_count++)
        if (decode_pattern(json_object_array_get_idx(collect, i), work_dir, &out->patterns[i], error) < 0)
            return item_error(error, "task", "collect", i);
    return 0;
}

int request_decode_terminal(struct json_object *object, const char *where, struct terminal_size *out,
                            struct error *error)
{
    int64_t rows = 0, columns = 0;

    if (field_required(field_integer(object, where, "rows", 1, UINT16_MAX, &rows, error), where, "rows", error) < 0 ||
        field_required(field_integer(object, where, "columns", 1, UINT16_MAX, &columns, error), where, "columns",
                       error) < 0)
        return -1;
    *out = (struct terminal_size){ (uint16_t)rows, (uint16_t)columns };
    return 0;
}

static int decode_terminal(struct json_object *task, struct task *out, struct error *error)
{
    static const char *const known[] = { "rows", "columns", NULL };
    struct json_object *terminal = NULL;
    int found = field_object(task, "task", "terminal", &terminal, error);

    if (found <= 0)
        return found;
    if (out->builtin)
        return error_invalid(error, "task.terminal: a built-in tool has no use for one");
    if (fields_known(terminal, "task.terminal", known, error) < 0)
        return -1;
    return request_decode_terminal(terminal, "task.terminal", &out->terminal, error);
}

static int decode_stdin_file(struct json_object *task, struct task *out, struct error *error)
{
    int found = field_string(task, "task", "stdin_file", SCOPE_PATH_BYTES - 1, &out->stdin_file, error);

    if (found <= 0)
        return found;
    if (!out->stdin_file[0])
        return error_invalid(error, "task.stdin_file: must not be empty; it names a file inside the sandbox");
    if (out->input.size > 0 || out->stream_stdin || out->terminal.rows > 0)
        return error_invalid(error,
                             "task.stdin_file: a task has one stdin; leave out stdin, stream_stdin and terminal");
    return 0;
}

int request_decode_defaults(struct json_object *payload, struct task *out, struct error *error)
{
    size_t bytes = 0;

    if (decode_variables(payload, "", out, &bytes, error) < 0 ||
        field_string(payload, "", "cwd", SCOPE_PATH_BYTES - 1, &out->cwd, error) < 0)
        return -1;
    if (out->cwd && !out->cwd[0])
        return error_invalid(error, "cwd: must not be empty; leave it out to start in the workspace");
    if (bytes > SESSION_DEFAULTS_MAX_BYTES)
        return error_set(error, REASON_TOO_LARGE, "env: is too large: %zu bytes, and the most is %lu", bytes,
                         SESSION_DEFAULTS_MAX_BYTES);
    return 0;
}

int request_decode_task(struct json_object *object, const char *work_dir, struct task *out, struct error *error)
{
    static const char *const known[] = {
        "argv",  "env",     "cwd",      "stdin",   "stdin_text", "stream_stdin", "stream_output",
        "files", "collect", "terminal", "builtin", "stdin_file", NULL,
    };
    size_t string_bytes = 0;

    *out = (struct task){ 0 };
    if (fields_known(object, "task", known, error) < 0 || decode_args(object, out, &string_bytes, error) < 0 ||
        decode_variables(object, "task", out, &string_bytes, error) < 0 ||
        check_string_bytes(string_bytes, error) < 0 ||
        field_string(object, "task", "cwd", SCOPE_PATH_BYTES - 1, &out->cwd, error) < 0 ||
        take_content(object, "task", "stdin", "stdin_text", &out->input, error) < 0 ||
        field_bool(object, "task", "stream_stdin", &out->stream_stdin, error) < 0 ||
        field_bool(object, "task", "stream_output", &out->stream_output, error) < 0 ||
        field_bool(object, "task", "builtin", &out->builtin, error) < 0 || decode_terminal(object, out, error) < 0 ||
        decode_stdin_file(object, out, error) < 0 || decode_files(object, out, error) < 0 ||
        decode_patterns(object, work_dir, out, error) < 0)
        return -1;
    if (out->cwd && !out->cwd[0])
        return error_invalid(error, "task.cwd: must not be empty; leave it out to start in %.200s", work_dir);
    return 0;
}

void request_clear_task(struct task *task)
{
    for (size_t i = 0; i < task->variable_count; i++)
        free(task->variables[i]);
    for (size_t i = 0; i < task->file_count; i++)
        free(task->files[i].content.data);
    free(task->args);
    free(task->variables);
    free(task->input.data);
    free(task->files);
    free(task->patterns);
}
