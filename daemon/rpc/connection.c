#include "daemon/rpc/connection.h"

#include "daemon/rpc/budget.h"
#include "daemon/rpc/methods.h"
#include "daemon/rpc/reply.h"
#include "daemon/run/run.h"
#include "daemon/run/scheduler.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/epoll.h>

#define READ_BYTES (64 * KIB)
#define CONGESTED_BYTES (512 * KIB)
#define PEER_MAX_GROUPS 1024

void connection_close(struct connection *connection)
{
    connection->closing = true;
    event_active(connection->closer, EV_TIMEOUT, 0);
}

void connection_destroy(struct connection *connection)
{
    struct connections *connections = connection->daemon->connections;

    connection->closing = true;
    while (!LIST_EMPTY(&connection->runs))
        run_abandon(LIST_FIRST(&connection->runs));
    TAILQ_REMOVE(&connections->all, connection, link);
    connections->count--;
    budget_release(connection);
    if (!connection->reading)
        epoll_ctl(connections->hangups, EPOLL_CTL_DEL, connection->fd, NULL);

    event_free(connection->readable);
    event_free(connection->writable);
    event_free(connection->line_timer);
    event_free(connection->closer);
    evbuffer_free(connection->output);
    framer_clear(&connection->framer);
    close(connection->fd);
    free(connection);
}

static void on_close(EVENT_ARGUMENTS(context))
{
    connection_destroy(context);
}

/* A half-close and a close both read as the end. Only a close gives EPOLLHUP, which needs no reading. */
void connection_review(struct connection *connection)
{
    bool wanted = !connection->input_ended && budget_allows_reading(connection);
    struct epoll_event hangup = { .events = 0, .data.ptr = connection };

    if (connection->input_ended && LIST_EMPTY(&connection->runs) && evbuffer_get_length(connection->output) == 0)
        connection_close(connection);
    if (connection->closing || wanted == connection->reading)
        return;
    connection->reading = wanted;
    if (wanted)
        event_add(connection->readable, NULL);
    else
        event_del(connection->readable);
    /* Our own pause is not held against the client. */
    if (wanted)
        pace_restart(connection, &connection->input_pace);
    if (wanted && framer_is_mid_line(&connection->framer))
        timer_start(connection->line_timer, connection->daemon->config->settings.message_timeout_ms);
    else
        event_del(connection->line_timer);
    if (epoll_ctl(connection->daemon->connections->hangups, wanted ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, connection->fd,
                  &hangup) < 0)
        connection_close(connection);
}

static void on_line(void *context, const char *line, size_t size)
{
    struct call call = { .connection = context };
    struct error error;

    if (call.connection->closing)
        return;
    if (line) {
        methods_dispatch(call.connection, line, size);
        return;
    }
    error_set(&error, REASON_TOO_LARGE, "a message has %llu bytes at most; stream stdin, or mount large files",
              MESSAGE_MAX_BYTES);
    reply_error(&call, RPC_REFUSED, &error, NULL);
}

static void on_line_timeout(EVENT_ARGUMENTS(context))
{
    struct connection *connection = context;
    struct call call = { .connection = connection };
    struct error error;

    error_invalid(&error, "a line was begun and not ended within %" PRIu64 " ms; end every message with a newline",
                  connection->daemon->config->settings.message_timeout_ms);
    reply_error(&call, RPC_INVALID_REQUEST, &error, NULL);
    connection_close(context);
}

static void take_input(struct connection *connection, const char *data, size_t size)
{
    struct connections *connections = connection->daemon->connections;
    size_t held_before = connection->framer.held_bytes;

    TAILQ_REMOVE(&connections->all, connection, link);
    TAILQ_INSERT_TAIL(&connections->all, connection, link);
    bool line_ended = framer_feed(&connection->framer, data, size, MESSAGE_MAX_BYTES, on_line, connection);
    if (line_ended)
        event_del(connection->line_timer);
    if (connection->reading && framer_is_mid_line(&connection->framer) &&
        !evtimer_pending(connection->line_timer, NULL))
        timer_start(connection->line_timer, connection->daemon->config->settings.message_timeout_ms);
    budget_note_input(connection, held_before, line_ended);
}

/* Not for a client that is gone: its programs would take a broken-off stdin for a whole one before they are killed. */
static void end_inputs(struct connection *connection)
{
    struct pollfd peer = { .fd = connection->fd };
    struct run *run;

    if (poll(&peer, 1, 0) == 1 && (peer.revents & POLLHUP))
        return;
    LIST_FOREACH(run, &connection->runs, connection_link)
        input_end(run);
}

static void on_readable(EVENT_ARGUMENTS(context))
{
    static char data[READ_BYTES];
    struct connection *connection = context;

    if (!budget_allows_reading(connection)) {
        connection_review(connection);
        return;
    }
    ssize_t got = read(connection->fd, data, budget_read_size(connection, sizeof data));
    if (got > 0) {
        take_input(connection, data, (size_t)got);
    } else if (got == 0) {
        take_input(connection, "\n", 1);
        connection->input_ended = true;
        end_inputs(connection);
    } else if (errno != EAGAIN) {
        connection_close(connection);
    }
    connection_review(connection);
}

/* Returns whether all of it went. */
static bool flush(struct connection *connection)
{
    int written = evbuffer_write(connection->output, connection->fd);

    if (written > 0) {
        connection->daemon->connections->output_bytes -= (uint64_t)written;
        pace_add(connection, &connection->output_pace, (size_t)written);
    } else if (errno != EAGAIN) {
        connection_close(connection);
    }
    return evbuffer_get_length(connection->output) == 0;
}

static void on_writable(EVENT_ARGUMENTS(context))
{
    struct connection *connection = context;
    struct run *run;

    if (flush(connection))
        event_del(connection->writable);
    if (connection->was_congested && evbuffer_get_length(connection->output) < CONGESTED_BYTES / 2) {
        connection->was_congested = false;
        LIST_FOREACH(run, &connection->runs, connection_link)
            output_resume(run);
    }
    connection_review(connection);
    scheduler_wake(connection->daemon->scheduler);
}

void connection_queued(struct connection *connection, size_t added)
{
    bool was_empty = evbuffer_get_length(connection->output) == added;

    connection->daemon->connections->output_bytes += added;
    if (connection->closing || (was_empty && flush(connection)))
        return;
    if (was_empty)
        pace_restart(connection, &connection->output_pace);
    event_add(connection->writable, NULL);
    budget_note_output(connection->daemon->connections);
}

bool connection_is_congested(struct connection *connection)
{
    connection->was_congested |= evbuffer_get_length(connection->output) >= CONGESTED_BYTES;
    return connection->was_congested;
}

void connection_open(struct daemon *daemon, int fd)
{
    struct connection *connection = must(calloc(1, sizeof *connection));
    socklen_t size = sizeof connection->peer;

    *connection = (struct connection){ .daemon = daemon, .fd = fd, .output = must(evbuffer_new()), .reading = true };
    connection->readable = must(event_new(daemon->base, fd, EV_READ | EV_PERSIST, on_readable, connection));
    connection->writable = must(event_new(daemon->base, fd, EV_WRITE | EV_PERSIST, on_writable, connection));
    connection->line_timer = must(evtimer_new(daemon->base, on_line_timeout, connection));
    connection->closer = must(evtimer_new(daemon->base, on_close, connection));
    TAILQ_INSERT_TAIL(&daemon->connections->all, connection, link);
    daemon->connections->count++;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->peer, &size) < 0 ||
        event_add(connection->readable, NULL) < 0)
        connection_destroy(connection);
}

bool connection_is_operator(const struct connection *connection)
{
    const struct settings *settings = &connection->daemon->config->settings;
    gid_t groups[PEER_MAX_GROUPS + 1] = { connection->peer.gid };
    socklen_t size = PEER_MAX_GROUPS * sizeof *groups;

    if (connection->peer.uid == 0 || connection->peer.uid == geteuid())
        return true;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &size) < 0)
        size = 0;
    for (size_t i = 0; settings->has_operator_group && i <= size / sizeof *groups; i++)
        if (groups[i] == settings->operator_group)
            return true;
    return false;
}
