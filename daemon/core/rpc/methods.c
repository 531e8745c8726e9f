#include "daemon/core/rpc/methods.h"

#include "daemon/core/admission/copy.h"
#include "daemon/core/rpc/image_call.h"
#include "daemon/core/rpc/keys.h"
#include "daemon/core/rpc/locate.h"
#include "daemon/core/rpc/metrics.h"
#include "daemon/core/rpc/run_call.h"
#include "daemon/core/rpc/session_call.h"
#include "daemon/core/rpc/status.h"
#include "daemon/core/session/describe.h"
#include "proto/base/text.h"

#define STDIN_MAX_BYTES MIB
#define PEER_MAX_GROUPS 1024

/* A method answers or keeps the call, or returns -1 for it to be refused. */
typedef int method(struct call *call, struct json_object *params, struct error *error);

static const char *const no_fields[] = { NULL };

static bool is_operator(const struct connection *connection)
{
    const struct settings *settings = connection->set->settings;
    gid_t groups[PEER_MAX_GROUPS + 1] = { connection->peer.gid };
    socklen_t size = PEER_MAX_GROUPS * sizeof *groups;

    if (connection->has_renounced)
        return false;
    if (connection->peer.uid == 0 || connection->peer.uid == server_of(connection)->uid)
        return true;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &size) < 0)
        size = 0;
    for (size_t i = 0; settings->has_operator_group && i <= size / sizeof *groups; i++)
        if (groups[i] == settings->operator_group)
            return true;
    return false;
}

static int require_operator(const struct call *call, const char *what, struct error *error)
{
    if (is_operator(call->connection))
        return 0;
    return error_set(error, REASON_FORBIDDEN,
                     "%s is for operators: root, the daemon's user, or a member of its operator_group", what);
}

static struct run *find_run(const struct call *call, struct json_object *params, const char *const *fields,
                            struct error *error)
{
    const char *id;

    if (fields_known(params, "params", fields, error) < 0 ||
        field_required(field_string(params, "params", "run", ID_MAX_BYTES, &id, error), "params", "run", error) < 0)
        return NULL;
    struct run *run = run_find(server_of(call->connection)->runs, id);
    if (!run)
        error_set(error, REASON_UNKNOWN_RUN, "no run %s is queued or running", id);
    return run;
}

static int call_hello(struct call *call, struct json_object *params, struct error *error)
{
    if (fields_known(params, "params", no_fields, error) < 0)
        return -1;
    reply_result(call, status_hello(call->connection));
    return 0;
}

static int call_announce(struct call *call, struct json_object *params, struct error *error)
{
    if (fields_known(params, "params", no_fields, error) < 0)
        return -1;
    call->connection->announces = true;
    reply_result(call, must(json_object_new_object()));
    return 0;
}

static int call_renounce(struct call *call, struct json_object *params, struct error *error)
{
    if (fields_known(params, "params", no_fields, error) < 0)
        return -1;
    call->connection->has_renounced = true;
    reply_result(call, must(json_object_new_object()));
    return 0;
}

static int call_hold(struct call *call, struct json_object *params, struct error *error)
{
    if (require_fleet_agent(call->connection, "hold", error) < 0 ||
        fields_known(params, "params", no_fields, error) < 0)
        return -1;
    call->connection->holds_runs = true;
    reply_result(call, must(json_object_new_object()));
    return 0;
}

static int call_release(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "run", NULL };
    struct run *run = find_run(call, params, fields, error);

    if (!run)
        return -1;
    if (!run_call_is_on(run, call->connection))
        return error_set(error, REASON_FORBIDDEN, "only the connection that started a run may release it");
    if (!run->hold_timeout)
        return error_invalid(error, "the run is not held; wait for the notification \"held\"");
    reply_result(call, must(json_object_new_object()));
    run_release(run);
    return 0;
}

static int call_stdin(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "run", "data", "eof", FLEET_COPY_FIELD, NULL };
    struct run *run = find_run(call, params, fields, error);
    struct bytes data = { 0 };
    struct copy_end end = { 0 };
    bool eof = false;

    if (!run)
        return -1;
    if (!run_call_is_on(run, call->connection))
        return error_set(error, REASON_FORBIDDEN, "only the connection that started a run may write its stdin");
    if (field_bool(params, "params", "eof", &eof, error) < 0 ||
        copy_read_end(&run->command.admitted.request, params, &end, error) < 0 ||
        field_bytes(params, "params", "data", STDIN_MAX_BYTES, &data, error) < 0)
        return -1;
    int status = run_call_write(run, call, &data, eof, error);
    if (status == 0 && *end.sha256)
        run->image_job->end = end;
    free(data.data);
    return status;
}

static int call_resize(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "run", "rows", "columns", NULL };
    struct run *run = find_run(call, params, fields, error);
    struct terminal_size size;

    if (!run || request_decode_terminal(params, "params", &size, error) < 0)
        return -1;
    if (!run_call_is_on(run, call->connection))
        return error_set(error, REASON_FORBIDDEN, "only the connection that started a run may resize its terminal");
    if (run->command.admitted.request.task.terminal.rows == 0)
        return error_invalid(error, "the run has no terminal; task.terminal gives it one");
    command_resize(&run->command, size);
    reply_result(call, must(json_object_new_object()));
    return 0;
}

static int cancel_session(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "session", NULL };
    const char *name = "";

    if (require_operator(call, "closing a session without its key", error) < 0 ||
        fields_known(params, "params", fields, error) < 0 ||
        field_string(params, "params", "session", SESSION_NAME_MAX_BYTES, &name, error) < 0)
        return -1;
    return *name ? session_call_close(call, name, error) : error_invalid(error, "params.session: must not be empty");
}

static int call_cancel(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "run", NULL };

    if (get_field(params, "session"))
        return cancel_session(call, params, error);
    struct run *run = find_run(call, params, fields, error);
    if (!run)
        return -1;
    bool own = run_call_is_on(run, call->connection);
    if (!own && require_operator(call, "cancelling another connection's run", error) < 0)
        return -1;
    reply_result(call, must(json_object_new_object()));
    command_stop(&run->command, own ? KILLER_CLIENT : KILLER_OPERATOR);
    return 0;
}

static int call_status(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "after", NULL };
    int64_t after = 0;

    if (require_operator(call, "status", error) < 0 || fields_known(params, "params", fields, error) < 0 ||
        field_integer(params, "params", "after", 0, INT64_MAX, &after, error) < 0)
        return -1;
    reply_result(call, status_report(server_of(call->connection), (uint64_t)after));
    return 0;
}

static int call_sessions(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "after", NULL };
    int64_t after = 0;

    if (require_operator(call, "listing every key's sessions", error) < 0 ||
        fields_known(params, "params", fields, error) < 0 ||
        field_integer(params, "params", "after", 0, INT64_MAX, &after, error) < 0)
        return -1;
    reply_result(call, sessions_describe(server_of(call->connection)->runs->sessions, NULL, (uint64_t)after));
    return 0;
}

static int call_metrics(struct call *call, struct json_object *params, struct error *error)
{
    if (require_operator(call, "metrics", error) < 0 || fields_known(params, "params", no_fields, error) < 0)
        return -1;
    reply_result(call, metrics_report(server_of(call->connection)));
    return 0;
}

static int call_keys(struct call *call, struct json_object *params, struct error *error)
{
    static const char *const fields[] = { "after", NULL };
    const char *after = "";

    if (require_operator(call, "keys", error) < 0 || fields_known(params, "params", fields, error) < 0 ||
        field_string(params, "params", "after", ID_MAX_BYTES, &after, error) < 0)
        return -1;
    reply_result(call, keys_report(server_of(call->connection)->runs->admission.config, after));
    return 0;
}

/* The params of the first four are envelopes, which have been opened already. */
static const char *const method_names[] = { "run",      "pair",     "session", "image", "hello",    "stdin",
                                            "cancel",   "status",   "metrics", "keys",  "announce", "resize",
                                            "sessions", "renounce", "locate",  "hold",  "release",  NULL };
static method *const methods[COUNT(method_names) - 1] = { NULL,          NULL,          NULL,          NULL,
                                                          call_hello,    call_stdin,    call_cancel,   call_status,
                                                          call_metrics,  call_keys,     call_announce, call_resize,
                                                          call_sessions, call_renounce, call_locate,   call_hold,
                                                          call_release };

static void refuse_method(struct call *call, const char *name)
{
    const char *nearest = text_nearest(name, method_names);
    struct error error;

    error_invalid(&error, "method: there is no \"%s\"%s%s", name, nearest ? "; the nearest is " : "",
                  nearest ? nearest : "");
    reply_error(call, RPC_UNKNOWN_METHOD, &error, NULL);
}

static void take_envelope(struct call *call, const char *name, struct incoming *incoming)
{
    struct opened *envelope = &incoming->envelope;

    envelope->method = incoming->second.method = name;
    if (envelope->status == 0 && copy_of(&envelope->admitted.request))
        envelope->status = require_fleet_agent(call->connection, FLEET_COPY_FIELD, &envelope->error);
    if (strcmp(name, "pair") == 0)
        run_call_open_pair(call, envelope, &incoming->second);
    else if (strcmp(name, "run") == 0 ||
             (strcmp(name, "image") == 0 && action_is_job(envelope->admitted.request.action.kind)))
        run_call_open(call, envelope);
    else
        action_call_open(call, envelope, strcmp(name, "image") == 0 ? image_call_act : session_call_act);
}

void rpc_dispatch(struct connection *connection, struct incoming *incoming)
{
    struct call call = { connection, json_object_get(incoming->id) };
    size_t i = 0;

    while (method_names[i] && strcmp(method_names[i], incoming->method) != 0)
        i++;
    if (incoming->failure)
        reply_error(&call, incoming->failure, &incoming->error, NULL);
    else if (!method_names[i])
        refuse_method(&call, incoming->method);
    else if (incoming->params && !methods[i])
        take_envelope(&call, method_names[i], incoming);
    else if (!incoming->params || methods[i](&call, incoming->params, &incoming->error) < 0)
        reply_refusal(&call, &incoming->error);
    json_object_put(call.id);
}

static void on_line(void *context, const char *line, size_t size)
{
    struct call call = { .connection = context };
    struct error error;

    if (call.connection->closing)
        return;
    if (line) {
        intake_line(&server_of(call.connection)->intake, call.connection, line, size);
        return;
    }
    error_set(&error, REASON_TOO_LARGE, "a message has %llu bytes at most; stream stdin, or mount large files",
              MESSAGE_MAX_BYTES);
    reply_error(&call, RPC_REFUSED, &error, NULL);
}

static void on_line_timed_out(struct connection *connection)
{
    struct call call = { .connection = connection };
    struct error error;

    error_invalid(&error, "a line was begun and not ended within %" PRIu64 " ms; end every message with a newline",
                  connection->set->settings->message_timeout_ms);
    reply_error(&call, RPC_INVALID_REQUEST, &error, NULL);
}

static void on_closing(struct connection *connection)
{
    intake_forget(connection);
    run_calls_abandon(connection);
    session_calls_abandon(connection);
}

static void on_memory_freed(struct connections *set)
{
    scheduler_wake(((struct server *)set->context)->runs->scheduler);
}

const struct connection_handlers rpc_handlers = {
    on_line, on_line_timed_out, run_calls_end_input, run_calls_resume, on_closing, on_memory_freed,
};
