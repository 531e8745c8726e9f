/* The payload's header, and the rules that span its scope and task. */
#include "proto/wire/request.h"
#include "proto/base/utf8.h"
#include "proto/wire/keys.h"
#include "proto/wire/request_secrets.h"

#include <inttypes.h>

#define HEADER_FIELDS 6
#define NONCE_MIN_CHARACTERS 16
#define NONCE_MAX_CHARACTERS 128
#define TIME_MAX_S 253402300799 /* the end of the year 9999; a time in milliseconds lies beyond it */

static int required_string(struct json_object *payload, const char *name, size_t max_bytes, const char **out,
                           struct error *error)
{
    return field_required(field_string(payload, "", name, max_bytes, out, error), "", name, error);
}

static int required_integer(struct json_object *payload, const char *name, int64_t max, int64_t *out,
                            struct error *error)
{
    return field_required(field_integer(payload, "", name, 0, max, out, error), "", name, error);
}

static int decode_header(struct json_object *payload, struct request *out, struct error *error)
{
    const char *known[16] = { "version", "key", "audience", "nonce", "issued_at", "expires_at" };
    int64_t version = PROTOCOL_VERSION;

    /* Another version may well have other fields, so that is the more useful thing to say. */
    int found = field_integer(payload, "", "version", INT64_MIN, INT64_MAX, &version, error);
    if (version != PROTOCOL_VERSION)
        return error_invalid(error, "version: must be %d, not %" PRId64, PROTOCOL_VERSION, version);
    if (found < 0 || request_decode_action_kind(payload, &out->action, error) < 0)
        return -1;
    for (size_t i = 0; action_fields(out->action.kind)[i]; i++)
        known[HEADER_FIELDS + i] = action_fields(out->action.kind)[i];
    if (fields_known(payload, "", known, error) < 0 || field_required(found, "", "version", error) < 0 ||
        required_string(payload, "key", SIZE_MAX, &out->key, error) < 0 ||
        required_string(payload, "audience", AUDIENCE_MAX_BYTES, &out->audience, error) < 0 ||
        required_string(payload, "nonce", SIZE_MAX, &out->nonce, error) < 0 ||
        required_integer(payload, "issued_at", TIME_MAX_S, &out->issued_at, error) < 0 ||
        required_integer(payload, "expires_at", TIME_MAX_S, &out->expires_at, error) < 0)
        return -1;

    if (!sha256_hex_is_valid(out->key))
        return error_invalid(error, "key: must be the signature's keyid, 64 lower-case hex digits");
    size_t characters = utf8_count_characters(out->nonce, strlen(out->nonce));
    if (characters < NONCE_MIN_CHARACTERS || characters > NONCE_MAX_CHARACTERS)
        return error_invalid(error, "nonce: must be %d to %d characters, not %zu", NONCE_MIN_CHARACTERS,
                             NONCE_MAX_CHARACTERS, characters);
    if (out->expires_at <= out->issued_at)
        return error_invalid(error, "expires_at: must be later than issued_at");
    return 0;
}

static int check_command(struct json_object *scope, struct request *out, struct error *error)
{
    if (out->detach && !out->session)
        return error_invalid(error, "detach: only a command in a session can be detached");
    if (out->follow && !out->detach)
        return error_invalid(error, "follow: is for a detached command; any other is always followed");
    if (out->detach && out->task.pattern_count > 0)
        return error_invalid(error, "task.collect: a detached command collects no files; copy them from the session");
    out->task.stream_output |= out->detach;
    if (!out->session || !scope)
        return 0;
    json_object_object_foreach(scope, name, value) {
        (void)value;
        if (strcmp(name, "limits") != 0)
            return error_invalid(
                error, "scope.%s: a command's scope holds only limits; the rest is set when its session opens", name);
    }
    return 0;
}

static int decode_pair(struct request *out, struct error *error)
{
    const struct task *task = &out->task;
    int found = field_string(out->json, "", "pair", NONCE_MAX_CHARACTERS, &out->pair, error);

    if (found <= 0)
        return found;
    if (strlen(out->pair) < NONCE_MIN_CHARACTERS)
        return error_invalid(error, "pair: must be %d to %d random characters, the same in both requests",
                             NONCE_MIN_CHARACTERS, NONCE_MAX_CHARACTERS);
    if (out->session)
        return error_invalid(error, "session: each of a pair gets a sandbox of its own; leave this out");
    if (task->input.size > 0 || task->stdin_file || task->stream_stdin || task->stream_output ||
        task->terminal.rows > 0)
        return error_invalid(error, "task: in a pair, stdin and stdout belong to the other program; leave out stdin, "
                                    "stdin_file, stream_stdin, stream_output and terminal");
    return 0;
}

/* The files of a read-only workspace are written beneath its mounts, which would cover them. */
static int check_files_are_seen(const struct scope *scope, const struct task *task, struct error *error)
{
    for (size_t i = 0; i < scope->mount_count && scope->work_is_sealed; i++) {
        const char *covered = path_below(scope->mounts[i].target, scope_work_dir(scope));

        for (size_t j = 0; j < task->file_count && covered; j++)
            if (path_below(task->files[j].name, covered))
                return error_invalid(error,
                                     "task.files: the mount at %.100s would cover %.100s in a read-only workspace; "
                                     "give the file another name, or the mount another target",
                                     scope->mounts[i].target, task->files[j].name);
    }
    return 0;
}

int request_decode(const void *payload, size_t size, struct request *out, struct error *error)
{
    struct json_object *scope = NULL, *task = NULL;

    *out = (struct request){ 0 };
    if (json_parse_object(payload, size, &out->json, error) < 0)
        return error_prefix(error, "payload");
    if (decode_header(out->json, out, error) < 0 || field_object(out->json, "", "scope", &scope, error) < 0 ||
        field_object(out->json, "", "task", &task, error) < 0 || request_decode_scope(scope, &out->scope, error) < 0 ||
        request_decode_secrets(scope, &out->scope, error) < 0 ||
        request_decode_action(out->json, &out->action, &out->session, error) < 0)
        return -1;
    if (out->scope.work_is_sealed && out->action.kind != ACTION_NONE)
        return error_invalid(
            error, "scope.workspace.path: is required but missing; only a run can have an empty read-only workspace");
    out->task.stream_stdin = out->action.kind == ACTION_IMPORT;
    out->task.stream_output = out->action.kind == ACTION_EXPORT;
    if (out->action.kind != ACTION_NONE)
        return request_decode_defaults(out->json, &out->task, error) < 0
                   ? -1
                   : request_add_stand_ins(out->nonce, &out->scope, &out->task, error);
    if (request_decode_task(task, scope_work_dir(&out->scope), &out->task, error) < 0 ||
        field_bool(out->json, "", "detach", &out->detach, error) < 0 ||
        field_bool(out->json, "", "follow", &out->follow, error) < 0 || check_command(scope, out, error) < 0 ||
        decode_pair(out, error) < 0)
        return -1;
    out->scope.work_is_sealed |= out->task.file_count > 0 && out->scope.workspace_mode == WORKSPACE_RO;
    if (check_files_are_seen(&out->scope, &out->task, error) < 0)
        return -1;
    return request_add_stand_ins(out->nonce, &out->scope, &out->task, error);
}

void request_clear(struct request *request)
{
    request_clear_scope(&request->scope);
    request_clear_task(&request->task);
    json_object_put(request->json);
    *request = (struct request){ 0 };
}

bool request_is_open_ended(const struct request *request)
{
    return request->detach || request->task.terminal.rows > 0 || request->task.builtin;
}

bool request_waits(const struct request *request)
{
    const struct task *task = &request->task;
    static const char *const paced_by_others[] = { "connect", "watch", "read", "write" };
    bool listens = false;

    for (size_t i = 0; i < COUNT(paced_by_others) && task->builtin; i++)
        listens |= strcmp(task->args[0], paced_by_others[i]) == 0;

    return request_kind(request) == KIND_COMMAND && task->stream_output && task->pattern_count == 0 &&
           (request->detach || task->terminal.rows > 0 || listens);
}
