#include "daemon/core/rpc/run_call.h"

#include "daemon/common/log.h"
#include "daemon/config/grant.h"
#include "daemon/core/connection/connections.h"
#include "daemon/core/rpc/pair_answer.h"
#include "daemon/core/run/pair.h"
#include "daemon/core/session/describe.h"
#include "daemon/core/session/room.h"

#define LARGE_RESULT_BYTES MIB

struct open_call {
    LIST_ENTRY(open_call) link;
    struct outboxes *outboxes;
    struct connection *connection; /* NULL once it has gone, while the run is being stopped or is detached */
    struct detached *detached;
    struct run *run;
    struct call call, stdin_call;
    struct pair_answer *pair; /* in place of `call` */
    bool is_second;
};

static const char *key_of(const struct open_call *open)
{
    return open->run->command.admitted.principal.key_id;
}

static bool is_connected(const struct open_call *open)
{
    return open->connection && !open->connection->closing;
}

static uint64_t key_unread_bytes(const struct open_call *open)
{
    return holdings_unread_bytes(&open->outboxes->holdings, key_of(open));
}

static bool key_is_behind(void *context)
{
    return key_unread_bytes(context) > 0;
}

/* A client that is not reading its answers gets no more runs until it does. */
static bool may_start(void *context, uint32_t key_running)
{
    const struct open_call *open = context;
    struct connection *connection = open->connection;

    if (!is_connected(open) || connection_is_congested(connection) ||
        (connection->announces && connection->account.output_bytes > 0))
        return false;
    return budget_lets_key_start(connection->account.budget, key_running, key_unread_bytes(open));
}

/* What is in the socket outlives us, so a client that finds no `starting` there knows that the run never began. */
static int on_starting(void *context, struct error *error)
{
    const struct open_call *open = context;

    if (!open->connection->announces)
        return 0;
    notify_of_run(open->connection, "starting", open->run->command.admitted.id);
    if (open->connection->account.output_bytes == 0)
        return 0;
    return error_set(error, REASON_BUSY,
                     "this connection's answers are not being read; read them, and send this again");
}

static bool holds(void *context)
{
    const struct open_call *open = context;

    if (!open->connection->holds_runs)
        return false;
    notify_of_run(open->connection, "held", open->run->command.admitted.id);
    return true;
}

static void disconnect(struct open_call *open)
{
    LIST_REMOVE(open, link);
    connection_review(open->connection);
    open->connection = open->call.connection = open->stdin_call.connection = NULL;
}

static void detach(struct open_call *open)
{
    const char *id = open->run->command.admitted.id;
    struct session *session = open->run->member.session;

    open->detached = detached_new(&server_of(open->connection)->detached, session, id);
    if (open->run->command.admitted.request.follow) {
        notify_attached(open->connection, id, 0, command_pid(&open->run->command));
        return;
    }
    struct json_object *answer = must(json_object_new_object());
    put_string(answer, "run", id);
    put_string(answer, "session", session->opening.id);
    put_bool(answer, "detached", true);
    reply_result(&open->call, answer);
    disconnect(open);
}

static void on_started(void *context)
{
    struct open_call *open = context;

    if (open->connection && open->run->command.admitted.request.detach)
        detach(open);
    else if (open->connection)
        notify_of_run(open->connection, "started", open->run->command.admitted.id);
}

static void on_output(void *context, const char *stream, const void *data, size_t size)
{
    const struct open_call *open = context;

    if (open->detached)
        detached_add_output(open->detached, stream, data, size);
    if (!open->connection)
        return;
    uint64_t mark = outbox_mark(open->connection);
    notify_output(open->connection, open->run->command.admitted.id, stream, data, size);
    outbox_charge(open->connection, mark, key_of(open));
}

static bool is_full(void *context)
{
    const struct open_call *open = context;

    return open->connection && (open->connection->closing || connection_is_congested(open->connection));
}

static void on_input_taken(void *context, const struct error *error)
{
    struct open_call *open = context;

    if (error)
        reply_refusal(&open->stdin_call, error);
    else
        reply_result(&open->stdin_call, must(json_object_new_object()));
}

static void conclude(struct open_call *open)
{
    struct error error;

    if (open->stdin_call.id) {
        input_refuse_closed(&error, "the run has ended");
        reply_refusal(&open->stdin_call, &error);
    }
    if (open->connection)
        disconnect(open);
    free(open);
}

static struct kept *keep(const struct open_call *open, struct evbuffer *result)
{
    const struct command *command = &open->run->command;
    const struct output *output = &command->output;

    /* So that it pushes out no result in favour of one that has just been read. */
    if (evbuffer_get_length(result) >= LARGE_RESULT_BYTES)
        outboxes_confirm(open->outboxes);
    struct kept *kept = kept_add(&open->outboxes->kept, command->admitted.digest, key_of(open), result);
    kept->streamed_bytes = output->streamed ? output->streams[0].digest.size + output->streams[1].digest.size : 0;
    return kept;
}

/* With `refusal`, which it takes, the result goes as a part of REPLAYED. */
static void send_kept(struct call *call, struct kept *kept, struct json_object *refusal)
{
    struct connection *connection = call->connection;
    uint64_t mark = outbox_mark(connection);
    struct error error;

    if (refusal) {
        error_set(&error, REASON_REPLAYED,
                  "this request has run, and the output that it streamed is gone; data.result has the rest");
        reply_error_with_result(call, &error, refusal, kept->text);
    } else {
        reply_result_text(call, kept->text);
    }
    if (outbox_mark(connection) > mark)
        outbox_carry(connection, kept);
    outbox_charge(connection, mark, kept->holding->key_id);
}

/* A run that was cancelled by the loss of its connection has no result that its client asked for. */
static void on_finished(void *context, struct evbuffer *result)
{
    struct open_call *open = context;
    const struct verdict *verdict = &open->run->command.verdict;

    if (open->pair) {
        pair_answer_finish(open->pair, open->is_second, result, verdict->ended_us, key_of(open));
    } else if (open->detached) {
        reply_result_text(&open->call, result);
        detached_finish(open->detached, describe_command(&open->run->command), result);
    } else if (!open->connection && verdict->outcome == OUTCOME_CANCELLED) {
        evbuffer_free(result);
    } else {
        struct kept *kept = keep(open, result);
        if (open->connection)
            send_kept(&open->call, kept, NULL);
        kept_trim(&open->outboxes->kept, key_of(open));
    }
    json_object_put(open->call.id);
    conclude(open);
}

static void on_refused(void *context, const struct error *error)
{
    struct open_call *open = context;

    if (open->pair)
        pair_answer_refuse(open->pair, error);
    else
        reply_refusal(&open->call, error);
    conclude(open);
}

static const struct sink_calls sink_calls = {
    may_start, on_starting,   holds,          on_started,  on_output,
    is_full,   key_is_behind, on_input_taken, on_finished, on_refused,
};

struct json_object *run_call_describe_earlier(const struct connection *connection, const struct replay_entry *entry)
{
    struct writer *writer = &server_of(connection)->runs->audit->writer;
    struct json_object *receipt =
        account_may_have_bulk(&connection->account) ? audit_find_receipt(writer, entry) : NULL;
    struct json_object *data = must(json_object_new_object());

    put_string(data, "state", replay_state_names[entry->state]);
    if (receipt)
        put_field(data, "receipt", receipt);
    return data;
}

/* The envelope may have expired, as it may during its run. Its key must still be one that could run it. */
static struct kept *find_kept(struct server *server, const struct opened *envelope)
{
    const struct admitted *admitted = &envelope->admitted;
    struct limits limits;
    struct error ignored;

    if (envelope->status < 0)
        return NULL;
    struct kept *kept = kept_find(&server->outboxes.kept, admitted->digest, admitted->principal.key_id);
    if (!kept || (kept->carrier && outbox_has_delivered(kept)))
        return NULL;
    const struct client_key *key = config_find_key(server->runs->admission.config, admitted->principal.key_id);
    return key && grant_check(&key->grant, &admitted->request, &limits, &ignored) == 0 ? kept : NULL;
}

/* A client that knows nothing of `streamed_bytes` must not take a result without its output for a whole one. */
static void answer_from_kept(struct call *call, const struct admitted *admitted, struct kept *kept)
{
    static const struct replay_entry carried = { .state = REPLAY_RUNNING }, finished = { .state = REPLAY_FINISHED };
    const struct connection *connection = call->connection;
    struct json_object *refusal = NULL;
    struct error error;

    if (kept->carrier) {
        error_set(&error, REASON_REPLAYED, "this request has run, and its result is on its way to an earlier call");
        reply_error(call, RPC_REFUSED, &error, run_call_describe_earlier(connection, &carried));
        return;
    }
    if (kept->streamed_bytes > 0) {
        const struct replay_entry *entry =
            replay_cache_find(server_of(connection)->runs->admission.replay_cache, admitted->id);
        refusal = run_call_describe_earlier(connection, entry ? entry : &finished);
        put_integer(refusal, "streamed_bytes", (int64_t)kept->streamed_bytes);
    }
    log_line("run %s: its kept result goes to uid %u", admitted->id, connection->peer.uid);
    send_kept(call, kept, refusal);
}

/* Kept results give way, the oldest first. */
static int make_room_to_wait(struct server *server, const char *key_id, struct error *error)
{
    const struct grant *grant = &config_find_key(server->runs->admission.config, key_id)->grant;
    uint32_t most = MAX(KEY_MAX_WAITING, 2 * grant->max_sessions);

    if (sessions_count_waiting(server->runs->sessions, key_id) <= most ||
        detached_drop_oldest(&server->detached, key_id))
        return 0;
    return error_set(
        error, REASON_BUSY,
        "this key has %u detached commands, terminals, watches, transfers and forwarded connections; end one", most);
}

/* NULL once it has refused the call. `place` says which of a pair it is. */
static struct open_call *admit_one(struct call *call, struct opened *envelope, const char *place, struct error *error)
{
    struct connection *connection = call->connection;
    struct open_call *open = must(calloc(1, sizeof *open));
    const struct replay_entry *earlier = NULL;
    bool crowded = !connections_give_place(connection->set, connection);

    open->run = run_admit(server_of(connection)->runs, envelope, connection->peer.uid, crowded,
                          (struct sink){ &sink_calls, open }, &earlier, error);
    if (!open->run) {
        if (place)
            error_prefix(error, "%s", place);
        reply_error(call, RPC_REFUSED, error, earlier ? run_call_describe_earlier(connection, earlier) : NULL);
        free(open);
        return NULL;
    }
    open->outboxes = &server_of(connection)->outboxes;
    open->connection = connection;
    LIST_INSERT_HEAD(&connection->open_calls, open, link);
    return open;
}

static void admit_call(struct call *call, struct opened *envelope)
{
    struct connection *connection = call->connection;
    struct error error;
    struct open_call *open = admit_one(call, envelope, NULL, &error);

    if (!open)
        return;
    open->call = call_keep(call);
    if ((open->run->member.waits || open->run->command.admitted.request.detach) &&
        make_room_to_wait(server_of(connection), key_of(open), &error) < 0)
        command_refuse(&open->run->command, &error);
    else
        run_enqueue(open->run);
}

void run_call_open(struct call *call, struct opened *envelope)
{
    struct server *server = server_of(call->connection);
    struct kept *kept = find_kept(server, envelope);

    outbox_open(&server->outboxes, call->connection);
    if (kept)
        answer_from_kept(call, &envelope->admitted, kept);
    else
        admit_call(call, envelope);
}

void run_call_open_pair(struct call *call, struct opened *first, struct opened *second)
{
    struct error error;

    outbox_open(&server_of(call->connection)->outboxes, call->connection);
    struct open_call *one = admit_one(call, first, "first", &error);
    struct open_call *other = one ? admit_one(call, second, "second", &error) : NULL;

    if (!other) {
        if (one)
            command_refuse(&one->run->command, &error);
        return;
    }
    one->pair = other->pair = pair_answer_new(call);
    other->is_second = true;
    if (pair_check(one->run, other->run, &error) == 0) {
        struct run *first_run = one->run;

        pair_join(first_run, other->run);
        run_enqueue(other->run);
        run_enqueue(first_run);
        return;
    }
    command_refuse(&one->run->command, &error);
    command_refuse(&other->run->command, &error);
}

/* The command goes on without a client. */
static void let_go(struct open_call *open)
{
    struct error error;

    error_set(&error, REASON_CANCELLED, "another client has attached to the command, which goes on");
    if (open->stdin_call.id)
        reply_refusal(&open->stdin_call, &error);
    reply_refusal(&open->call, &error);
    disconnect(open);
    output_resume(&open->run->command.output);
}

void run_call_attach(struct call *call, struct detached *detached, struct run *run)
{
    struct connection *connection = call->connection;
    struct open_call *open = run ? run->command.sink.context : NULL;
    const struct backlog_piece *piece;

    if (open && open->connection)
        let_go(open);
    outbox_open(&server_of(connection)->outboxes, connection);
    uint64_t mark = outbox_mark(connection);
    notify_attached(connection, detached->id, detached->dropped_bytes, run ? command_pid(&run->command) : 0);
    TAILQ_FOREACH(piece, &detached->backlog, link)
        notify_output(connection, detached->id, piece->stream, piece->data, piece->size);
    if (!open)
        reply_result_text(call, detached->result);
    outbox_charge(connection, mark, detached->session->opening.principal.key_id);
    if (!open)
        return;
    open->connection = connection;
    open->call = call_keep(call);
    LIST_INSERT_HEAD(&connection->open_calls, open, link);
}

bool run_call_is_on(const struct run *run, const struct connection *connection)
{
    const struct sink *sink = &run->command.sink;

    return sink->calls == &sink_calls && ((const struct open_call *)sink->context)->connection == connection;
}

int run_call_write(struct run *run, const struct call *call, const struct bytes *data, bool eof, struct error *error)
{
    struct open_call *open = run->command.sink.context;

    if (run_accept_input(run, data->size, error) < 0)
        return -1;
    open->stdin_call = call_keep(call);
    input_add(&run->command.input, data, eof);
    return 0;
}

void run_calls_end_input(struct connection *connection)
{
    struct open_call *open;

    LIST_FOREACH(open, &connection->open_calls, link)
        if (!open->run->command.admitted.request.detach)
            input_end(&open->run->command.input);
}

void run_calls_resume(struct connection *connection)
{
    struct open_call *open;

    LIST_FOREACH(open, &connection->open_calls, link)
        output_resume(&open->run->command.output);
}

void run_calls_abandon(struct connection *connection)
{
    for (struct open_call *open = LIST_FIRST(&connection->open_calls), *next; open; open = next) {
        next = LIST_NEXT(open, link);
        if (open->detached) {
            let_go(open);
            continue;
        }
        if (open->pair)
            open->pair->call.connection = NULL;
        disconnect(open);
        command_stop(&open->run->command, KILLER_CLIENT);
    }
    outbox_close(connection);
}
