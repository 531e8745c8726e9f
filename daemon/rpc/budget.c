#include "daemon/rpc/budget.h"

#include "daemon/log.h"
#include "daemon/run/scheduler.h"

#include <poll.h>

#define RELIEF_MS 250
#define RELIEF_LATE_MS 300
/* A client that moves less than this in this time has stalled. */
#define PACE_BYTES (2 * MIB)
#define PACE_US 1000000
/* Ordinary calls are shorter, and are always read. */
#define SHORT_LINE_BYTES (8 * KIB)
/* An answer can be a hundred times as long as its line, so little is read at once while answers fill their share. */
#define SPARING_READ_BYTES 512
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

bool budget_allows_bulk(const struct connection *connection)
{
    return !budget_output_is_spent(connection->daemon->connections) &&
           evbuffer_get_length(connection->output) <= UNREAD_MAX_BYTES;
}

void pace_restart(const struct connection *connection, struct pace *pace)
{
    *pace = (struct pace){ .since_us = connection->daemon->connections->waited_us };
}

void pace_add(const struct connection *connection, struct pace *pace, size_t bytes)
{
    pace->bytes += bytes;
    if (pace->bytes >= PACE_BYTES)
        pace_restart(connection, pace);
}

/* While the socket is ready, it is the client that waits for us. */
static bool has_stalled(const struct connection *connection, const struct pace *pace, short readiness)
{
    return connection->daemon->connections->waited_us - pace->since_us >= PACE_US &&
           poll(&(struct pollfd){ .fd = connection->fd, .events = readiness }, 1, 0) == 0;
}

size_t budget_neglected_bytes(const struct connection *connection)
{
    size_t unread = evbuffer_get_length(connection->output);
    return unread > 0 && has_stalled(connection, &connection->output_pace, POLLOUT) ? unread : 0;
}

void budget_expect_relief(struct connections *connections)
{
    if (evtimer_pending(connections->relief, NULL))
        return;
    connections->relief_asked_us = monotonic_us();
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
    if (!connections->finisher)
        connections->finisher = connection;
    budget_expect_relief(connections);
    return connections->finisher == connection;
}

size_t budget_read_size(const struct connection *connection, size_t wanted)
{
    const struct connections *connections = connection->daemon->connections;

    if (budget_output_is_spent(connections))
        return SPARING_READ_BYTES;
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
    if (line_ended || held_before == 0)
        pace_restart(connection, &connection->input_pace);
    else if (connection->framer.held_bytes > held_before)
        pace_add(connection, &connection->input_pace, connection->framer.held_bytes - held_before);
    input_changed(connection, held_before, connection->framer.held_bytes, line_ended);
}

void budget_note_output(struct connections *connections)
{
    if (budget_output_is_spent(connections))
        budget_expect_relief(connections);
}

void budget_release(struct connection *connection)
{
    connection->daemon->connections->output_bytes -= evbuffer_get_length(connection->output);
    input_changed(connection, connection->framer.held_bytes, 0, true);
    scheduler_wake(connection->daemon->scheduler);
}

static void log_shedding(const struct connection *connection, const char *habit)
{
    log_line("closing the connection of pid %d, uid %u: it %s while memory is short", connection->peer.pid,
             connection->peer.uid, habit);
}

/* NULL while stalled readers hold under half of the memory for answers: the rest is being read, and will drain. */
static struct connection *most_neglectful(const struct connections *connections)
{
    struct connection *connection, *worst = NULL;
    uint64_t total = 0, most = 0;

    TAILQ_FOREACH(connection, &connections->all, link) {
        size_t bytes = budget_neglected_bytes(connection);
        total += bytes;
        worst = bytes > most ? connection : worst;
        most = MAX(most, bytes);
    }
    return total > eighths(connections->daemon, 3) / 2 ? worst : NULL;
}

static void shed_stalled_readers(struct connections *connections)
{
    for (struct connection *worst; budget_output_is_spent(connections) && (worst = most_neglectful(connections));) {
        log_shedding(worst, "leaves its answers unread");
        connection_destroy(worst);
    }
}

/* All at once, or an honest line would wait a second for each of them. */
static void shed_stalled_senders(struct connections *connections)
{
    struct connection *connection;

    TAILQ_FOREACH(connection, &connections->all, link) {
        if (!connection->closing && connection->framer.held_bytes >= SHORT_LINE_BYTES &&
            has_stalled(connection, &connection->input_pace, POLLIN)) {
            log_shedding(connection, "does not end a long line");
            connection_close(connection);
        }
    }
}

void budget_relieve(EVENT_ARGUMENTS(context))
{
    struct connections *connections = context;
    uint64_t passed_us = monotonic_us() - connections->relief_asked_us;

    /* A late timer means that we were busy ourselves, which is no client's error. */
    if (passed_us < RELIEF_LATE_MS * 1000ULL)
        connections->waited_us += passed_us;
    shed_stalled_readers(connections);
    if (input_is_spent(connections))
        shed_stalled_senders(connections);
    if (input_is_spent(connections) || budget_output_is_spent(connections))
        budget_expect_relief(connections);
    review_paused(connections);
}
