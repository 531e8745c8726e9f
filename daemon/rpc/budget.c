#include "daemon/rpc/budget.h"

#include "daemon/log.h"
#include "daemon/run/scheduler.h"

#define RELIEF_MS 1000
/* Ordinary calls are shorter, and are always read. */
#define SHORT_LINE_BYTES (8 * KIB)
/* A client that has left this much unread is not heard either, or it could ask for more without end. */
#define UNREAD_MAX_BYTES (MESSAGE_MAX_BYTES + 4 * MIB)

static uint64_t eighths(const struct daemon *daemon, unsigned count)
{
    return daemon->config->settings.max_buffered_bytes / 8 * count;
}

uint64_t budget_queue_bytes(const struct daemon *daemon)
{
    return eighths(daemon, 4);
}

static bool input_is_spent(const struct connections *connections)
{
    return connections->input_bytes >= eighths(connections->daemon, 1);
}

bool budget_output_is_spent(const struct connections *connections)
{
    return connections->output_bytes > eighths(connections->daemon, 3);
}

static void expect_relief(struct connections *connections)
{
    if (!evtimer_pending(connections->relief, NULL))
        timer_start(connections->relief, RELIEF_MS);
}

bool budget_allows_reading(struct connection *connection)
{
    struct connections *connections = connection->daemon->connections;
    size_t unread = evbuffer_get_length(connection->output);

    if (unread > (budget_output_is_spent(connections) ? SHORT_LINE_BYTES : UNREAD_MAX_BYTES))
        return false;
    if (!input_is_spent(connections) || connection->framer.held_bytes < SHORT_LINE_BYTES)
        return true;
    /* One line at a time goes on, so that long lines cannot all wait for each other. */
    if (!connections->finisher) {
        connections->finisher = connection;
        connections->finisher_since_us = monotonic_us();
    }
    expect_relief(connections);
    return connections->finisher == connection;
}

size_t budget_read_size(const struct connection *connection, size_t wanted)
{
    const struct connections *connections = connection->daemon->connections;
    return input_is_spent(connections) && connections->finisher != connection ? SHORT_LINE_BYTES : wanted;
}

static void review_paused(struct connections *connections)
{
    struct connection *connection;

    TAILQ_FOREACH(connection, &connections->all, link)
        if (!connection->reading)
            connection_review(connection);
}

static void input_changed(struct connection *connection, size_t before, size_t after, bool line_ended)
{
    struct connections *connections = connection->daemon->connections;
    bool was_spent = input_is_spent(connections);
    bool turn_is_over = line_ended && connections->finisher == connection;

    connections->input_bytes = connections->input_bytes - before + after;
    if (turn_is_over || !input_is_spent(connections))
        connections->finisher = NULL;
    if (was_spent && !connections->finisher && (turn_is_over || after < before))
        review_paused(connections);
}

void budget_note_input(struct connection *connection, size_t held_before, bool line_ended)
{
    input_changed(connection, held_before, connection->framer.held_bytes, line_ended);
}

void budget_note_output(struct connections *connections)
{
    if (budget_output_is_spent(connections))
        expect_relief(connections);
}

void budget_release(struct connection *connection)
{
    connection->daemon->connections->output_bytes -= evbuffer_get_length(connection->output);
    input_changed(connection, connection->framer.held_bytes, 0, true);
    scheduler_wake(connection->daemon->scheduler);
}

static void shed(struct connection *connection, const char *habit)
{
    log_line("closing the connection of pid %d, uid %u: it %s while memory is short", connection->peer.pid,
             connection->peer.uid, habit);
    connection_destroy(connection);
}

static struct connection *most_unread(const struct connections *connections)
{
    struct connection *most = TAILQ_FIRST(&connections->all);
    struct connection *connection;

    TAILQ_FOREACH(connection, &connections->all, link)
        if (evbuffer_get_length(connection->output) > evbuffer_get_length(most->output))
            most = connection;
    return most;
}

void budget_relieve(EVENT_ARGUMENTS(context))
{
    struct connections *connections = context;

    while (budget_output_is_spent(connections))
        shed(most_unread(connections), "leaves its answers unread");
    if (connections->finisher && monotonic_us() - connections->finisher_since_us >= RELIEF_MS * 1000ULL)
        shed(connections->finisher, "does not end a long line");
    if (connections->finisher)
        expect_relief(connections);
    review_paused(connections);
}
