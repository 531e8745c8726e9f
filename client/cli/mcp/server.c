#include "client/cli/mcp/server.h"

#include "client/cli/base/fields.h"
#include "client/cli/base/interrupt.h"
#include "client/cli/mcp/protocol.h"
#include "client/cli/mcp/report.h"
#include "client/cli/print/terminal.h"
#include "client/cli/runs/dispatcher.h"

#include <limits.h>

#define MAX_CALLS 64
#define BUSY_PATIENCE_US 30000000
#define OUTBOX_PAUSE_BYTES (32 * MIB) /* with this much unread by the client, we take no more requests */
#define FAREWELL_TIMEOUT_MS 5000

struct call {
    struct job job;
    LIST_ENTRY(call) link;
    struct ticket ticket;
    struct transcript transcript;
};

struct server {
    const struct tool *tool;
    struct protocol protocol;
    struct dispatcher dispatcher;
    LIST_HEAD(, call) calls;
    size_t call_count;
    int write_error;
};

static void on_output(struct job *job, bool is_stderr, const uint8_t *data, size_t size)
{
    struct transcript *transcript = &((struct call *)job)->transcript;

    excerpt_add(is_stderr ? &transcript->err : &transcript->out, data, size);
}

static void on_end(void *owner, struct job *job, struct json_object *result, struct json_object *refusal)
{
    struct server *server = owner;
    struct call *call = (struct call *)job;

    if (job->cancelled)
        protocol_drop(&server->protocol, call->ticket);
    else
        protocol_reply(&server->protocol, call->ticket, report_run(server->tool, &call->transcript, result, refusal));
    LIST_REMOVE(call, link);
    server->call_count--;
    json_object_put(call->transcript.program);
    json_object_put(call->transcript.patterns);
    excerpt_clear(&call->transcript.out);
    excerpt_clear(&call->transcript.err);
    free(call);
}

static struct call *find_call(struct server *server, struct json_object *id)
{
    struct call *call;

    LIST_FOREACH(call, &server->calls, link)
        if (!call->job.cancelled && json_object_equal(call->ticket.id, id))
            break;
    return call;
}

static void start_call(struct server *server, struct ticket ticket, struct json_object *request)
{
    struct json_object *task = get_field(request, "task"), *argv = get_field(task, "argv");
    struct call *call = must(malloc(sizeof *call));

    *call = (struct call){
        .job.request = request,
        .ticket = ticket,
        .transcript = {
            .program = list_length(argv) > 0 ? json_object_get(json_object_array_get_idx(argv, 0)) : NULL,
            .patterns = json_object_get(get_field(task, "collect")),
            .out.half = server->tool->shown_bytes / 2,
            .err.half = server->tool->shown_bytes / 2,
        },
    };
    LIST_INSERT_HEAD(&server->calls, call, link);
    server->call_count++;
    dispatcher_submit(&server->dispatcher, &call->job);
}

static void on_call(void *owner, struct ticket ticket, struct json_object *arguments)
{
    struct server *server = owner;
    struct json_object *request = NULL;
    struct error error;

    if (find_call(server, ticket.id)) {
        protocol_refuse(&server->protocol, ticket, RPC_INVALID_REQUEST, "id: a call with this id is still running");
        return;
    }
    if (server->call_count >= MAX_CALLS)
        error_invalid(&error, "%d calls are under way; wait for one to end", MAX_CALLS);
    else
        request = tool_request(server->tool, arguments, &error);
    if (request)
        start_call(server, ticket, request);
    else
        protocol_reply(&server->protocol, ticket, report_mistake(error.message));
}

static void on_cancel(void *owner, struct json_object *id)
{
    struct server *server = owner;
    struct call *call = find_call(server, id);

    if (call)
        dispatcher_cancel(&server->dispatcher, &call->job);
}

/*
 * A client that is slow to read must not keep us from its cancellations. Stdout's flags are not ours to change, but a
 * pipe that polls writable takes PIPE_BUF bytes without blocking.
 */
static void write_replies(struct server *server, int timeout_ms)
{
    struct queue *outbox = &server->protocol.outbox;
    struct pollfd output = { .fd = STDOUT_FILENO, .events = POLLOUT };

    while (queue_size(outbox) > 0 && !server->write_error && poll(&output, 1, timeout_ms) > 0) {
        ssize_t size = write(STDOUT_FILENO, outbox->data + outbox->start, MIN(queue_size(outbox), PIPE_BUF));
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            server->write_error = errno;
        outbox->start += (size_t)MAX(size, 0);
    }
}

/* Returns -1 with errno if stdin cannot be read. */
static int pump(struct server *server)
{
    auto_lines struct lines lines = LINES_OF(STDIN_FILENO, MESSAGE_MAX_BYTES);
    struct line line = { 0 };

    while (!lines.ended && !interrupt_signal() && !server->write_error) {
        size_t unsent = queue_size(&server->protocol.outbox);
        struct pollfd watched[] = {
            { 0 },
            { .fd = STDIN_FILENO, .events = unsent < OUTBOX_PAUSE_BYTES ? POLLIN : POLLRDHUP },
            { .fd = unsent > 0 ? STDOUT_FILENO : -1, .events = POLLOUT },
        };
        dispatcher_turn(&server->dispatcher, watched, COUNT(watched), NO_TIMEOUT);
        if (watched[1].revents && lines_read(&lines) < 0)
            return -1;
        while (lines_next(&lines, &line))
            protocol_take(&server->protocol, &line);
        write_replies(server, 0);
    }
    return 0;
}

int mcp_serve(const struct tool *tool, struct client *client)
{
    auto_json struct json_object *description = tool_describe(tool);
    struct server server = {
        .tool = tool,
        .protocol = { .tool = description, .owner = &server, .on_call = on_call, .on_cancel = on_cancel },
        .dispatcher = {
            .client = client,
            .granted = tool_scope(tool),
            .busy_patience_us = BUSY_PATIENCE_US,
            .owner = &server,
            .on_end = on_end,
            .on_output = on_output,
        },
    };

    interrupt_catch();
    dispatcher_start(&server.dispatcher, MAX_CALLS);
    int read_error = pump(&server) < 0 ? errno : 0;
    dispatcher_stop(&server.dispatcher);
    write_replies(&server, interrupt_signal() ? 0 : FAREWELL_TIMEOUT_MS);
    free(server.protocol.outbox.data);

    if (server.write_error)
        return output_failed(server.write_error);
    if (read_error) {
        say("cannot read stdin: %s", strerror(read_error));
        return EXIT_OURS;
    }
    return interrupt_signal() ? 128 + interrupt_signal() : 0;
}
