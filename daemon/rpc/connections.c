/* The set of connections. */
#include "daemon/rpc/budget.h"

#include <sys/epoll.h>

#define DESCRIPTORS_A_SANDBOX 12
#define DESCRIPTORS_SPARE 64

static void on_hangup(EVENT_ARGUMENTS(context))
{
    struct connections *connections = context;
    struct epoll_event hangup;

    if (epoll_wait(connections->hangups, &hangup, 1, 0) == 1)
        connection_destroy(hangup.data.ptr);
}

struct connections *connections_new(struct daemon *daemon)
{
    struct connections *connections = must(calloc(1, sizeof *connections));

    connections->daemon = daemon;
    TAILQ_INIT(&connections->all);
    connections->hangups = epoll_create1(EPOLL_CLOEXEC);
    connections->hangup =
        must(event_new(daemon->base, connections->hangups, EV_READ | EV_PERSIST, on_hangup, connections));
    connections->relief = must(evtimer_new(daemon->base, budget_relieve, connections));
    if (connections->hangups < 0 || event_add(connections->hangup, NULL) < 0)
        abort();
    return connections;
}

void connections_free(struct connections *connections)
{
    for (struct connection *connection = TAILQ_FIRST(&connections->all), *next; connection; connection = next) {
        next = TAILQ_NEXT(connection, link);
        connection_destroy(connection);
    }
    event_free(connections->hangup);
    event_free(connections->relief);
    close(connections->hangups);
    free(connections);
}

bool connections_are_flushed(const struct connections *connections)
{
    return connections->output_bytes == 0;
}

/* Connections leave the descriptors that sandboxes need, though they always get a quarter. */
static uint64_t connections_allowed(const struct daemon *daemon)
{
    const struct settings *settings = &daemon->config->settings;
    uint64_t all = daemon->host.max_descriptors;
    uint64_t reserved =
        ((uint64_t)settings->max_running + settings->warm_sandboxes) * DESCRIPTORS_A_SANDBOX + DESCRIPTORS_SPARE;

    return MIN(settings->max_connections, MAX(all / 4, all - MIN(all, reserved)));
}

static bool is_idle(const struct connection *connection)
{
    char unread;

    if (!LIST_EMPTY(&connection->runs))
        return false;
    if (evbuffer_get_length(connection->output) > 0)
        return budget_neglected_bytes(connection) > 0;
    return recv(connection->fd, &unread, 1, MSG_PEEK) <= 0;
}

bool connections_make_room(struct connections *connections)
{
    struct connection *connection;

    if (connections->count < connections_allowed(connections->daemon))
        return true;
    TAILQ_FOREACH(connection, &connections->all, link) {
        if (is_idle(connection)) {
            connection_destroy(connection);
            return true;
        }
    }
    budget_expect_relief(connections);
    return false;
}
