#include "proxy/connection.h"

#include <sys/socket.h>

#define UP_BUFFER_BYTES (64 * KIB)
#define DOWN_BUFFER_BYTES (256 * KIB)
#define REQUEST_MS 30000 /* for the whole of a request's head, however it trickles in */

void connection_drop_server(struct connection *connection)
{
    event_drop(&connection->server_ready);
    fd_drop(&connection->server);
    if (connection->dialect != DIALECT_DIRECT)
        flow_release(connection->proxy, &connection->flow);
}

/* At the limit, further connections wait in the kernel's queues. */
static void set_accepting(struct proxy *proxy, bool accepting)
{
    for (size_t i = 0; i < proxy->listener_count; i++) {
        struct event *event = proxy->listeners[i].accepting;
        if (event && accepting)
            event_add(event, NULL);
        else if (event)
            event_del(event);
    }
}

void connection_free(struct connection *connection)
{
    if (connection->proxy->connections-- == PROXY_MAX_CONNECTIONS)
        set_accepting(connection->proxy, true);
    if (connection->inspection)
        connection->proxy->secrets->forget(connection);
    dial_drop(&connection->dial);
    connection_drop_server(connection);
    flow_release(connection->proxy, &connection->flow);
    event_drop(&connection->client_ready);
    event_free(connection->resume);
    event_free(connection->deadline);
    fd_drop(&connection->client);
    buffer_clear(&connection->up);
    buffer_clear(&connection->down);
    free(connection);
}

void connection_break(struct connection *connection)
{
    const struct linger none = { .l_onoff = 1 };

    setsockopt(connection->client, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    setsockopt(connection->server, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    connection_free(connection);
}

void connection_enter(struct connection *connection, enum phase phase)
{
    uint64_t idle_ms = connection->proxy->plan.idle_ms;

    connection->phase = phase;
    timer_start(connection->deadline,
                phase < PHASE_DIALING || phase == PHASE_JOINING ? MIN(idle_ms, REQUEST_MS) : idle_ms);
    if (phase == PHASE_CLOSING || phase == PHASE_BREAKING)
        connection_drop_server(connection);
}

static void on_deadline(EVENT_ARGUMENTS(context))
{
    struct connection *connection = context;

    if (connection->phase == PHASE_EXCHANGE || connection->phase == PHASE_SECRET ||
        connection->phase == PHASE_BREAKING || !buffer_is_sent(&connection->down) ||
        (connection->server >= 0 && !buffer_is_sent(&connection->up)))
        connection_break(connection);
    else
        connection_free(connection);
}

static struct event *watch_socket(struct connection *connection, int fd)
{
    struct event *ready = must(event_new(connection->proxy->base, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST,
                                         connection->on_ready, connection));

    event_add(ready, NULL);
    return ready;
}

void connection_take_server(struct connection *connection, int server)
{
    connection->server = server;
    connection->server_ready = watch_socket(connection, server);
}

void connection_take_client(struct connection *connection, int client)
{
    connection->client = client;
    connection->client_ready = watch_socket(connection, client);
}

void connection_take_flow(struct connection *connection, struct flow *flow)
{
    connection->flow = flow;
    flow->connection = connection;
    flow->changed = connection->resume;
}

struct connection *connection_new(struct proxy *proxy, event_callback_fn on_ready)
{
    if (++proxy->connections == PROXY_MAX_CONNECTIONS)
        set_accepting(proxy, false);

    struct connection *connection = must(malloc(sizeof *connection));
    *connection = (struct connection){ .proxy = proxy, .client = -1, .server = -1, .on_ready = on_ready };
    buffer_init(&connection->up, UP_BUFFER_BYTES);
    buffer_init(&connection->down, DOWN_BUFFER_BYTES);
    connection->resume = must(evtimer_new(proxy->base, on_ready, connection));
    connection->deadline = must(evtimer_new(proxy->base, on_deadline, connection));
    connection_enter(connection, PHASE_REQUEST);
    return connection;
}
