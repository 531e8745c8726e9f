#include "proxy/connection.h"

#define UP_BUFFER_BYTES (64 * KIB)
#define DOWN_BUFFER_BYTES (256 * KIB)
#define REQUEST_MS 30000 /* for the whole of a request's head, however it trickles in */

void connection_drop_server(struct connection *connection)
{
    event_drop(&connection->server_ready);
    fd_drop(&connection->server);
}

void connection_free(struct connection *connection)
{
    connection->proxy->connections--;
    event_add(connection->proxy->accepting, NULL);
    dial_drop(&connection->dial);
    connection_drop_server(connection);
    event_free(connection->client_ready);
    event_free(connection->resume);
    event_free(connection->deadline);
    close(connection->client);
    buffer_clear(&connection->up);
    buffer_clear(&connection->down);
    free(connection);
}

void connection_enter(struct connection *connection, enum phase phase)
{
    uint64_t idle_ms = connection->proxy->plan.idle_ms;

    connection->phase = phase;
    timer_start(connection->deadline, phase < PHASE_DIALING ? MIN(idle_ms, REQUEST_MS) : idle_ms);
    if (phase == PHASE_CLOSING)
        connection_drop_server(connection);
}

static void on_deadline(EVENT_ARGUMENTS(context))
{
    connection_free(context);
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

/* At the limit, further connections wait in the kernel's queue. */
void connection_new(struct proxy *proxy, int client, event_callback_fn on_ready)
{
    if (++proxy->connections == PROXY_MAX_CONNECTIONS)
        event_del(proxy->accepting);

    struct connection *connection = must(malloc(sizeof *connection));
    *connection = (struct connection){ .proxy = proxy, .client = client, .server = -1, .on_ready = on_ready };
    buffer_init(&connection->up, UP_BUFFER_BYTES);
    buffer_init(&connection->down, DOWN_BUFFER_BYTES);
    connection->client_ready = watch_socket(connection, client);
    connection->resume = must(evtimer_new(proxy->base, on_ready, connection));
    connection->deadline = must(evtimer_new(proxy->base, on_deadline, connection));
    connection_enter(connection, PHASE_REQUEST);
}
