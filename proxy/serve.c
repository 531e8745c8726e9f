#include "proxy/serve.h"

#include "proxy/connection.h"
#include "proxy/exchange.h"
#include "proxy/opening.h"
#include "proxy/relay.h"
#include "proxy/tunnel.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#define CLOSING_MS 2000
#define DELIVERY_POLL_MS 10
#define ROUNDS_IN_A_TURN 16

/* Closing with input unread would reset the connection, and the client might never see why it was refused. */
static bool step_closing(struct connection *connection)
{
    bool discarded = connection->up.start < connection->up.end;

    connection->up.start = connection->up.cleared = connection->up.end;
    if (!buffer_is_sent(&connection->down))
        return discarded;
    if (connection->up.ended) {
        connection->phase = PHASE_OVER;
    } else if (!connection->client_shut) {
        connection->client_shut = true;
        shutdown(connection->client, SHUT_WR);
        timer_start(connection->deadline, CLOSING_MS);
    }
    return discarded;
}

/* A reset discards what the kernel has yet to deliver, and no event says when that is nothing. */
static bool step_breaking(struct connection *connection)
{
    int undelivered = 0;

    /* A client may read nothing until it has written all. */
    bool discarded = connection->up.start < connection->up.end;
    connection->up.start = connection->up.cleared = connection->up.end;
    if (!buffer_is_sent(&connection->down))
        return discarded;
    if (ioctl(connection->client, TIOCOUTQ, &undelivered) < 0 || undelivered == 0)
        connection->down.unwanted = true;
    else
        timer_start(connection->resume, DELIVERY_POLL_MS);
    return discarded;
}

/* What needs no look is spliced. */
static bool read_server(struct connection *connection)
{
    struct buffer *down = &connection->down;
    struct body *body = &connection->exchange.response;
    uint64_t *count = &connection->traffic->received_bytes, before = *count;
    uint64_t plain = connection->phase == PHASE_TUNNEL ? UINT64_MAX : body->plain_bytes;

    if (plain == 0 || buffer_unseen_size(down) > 0)
        return buffer_fill(down, connection->server, count);
    if (down->ended || !buffer_is_sent(down))
        return false;
    bool changed = buffer_splice(down, connection->server, connection->client, connection->proxy->pipe, plain, count);
    if (connection->phase == PHASE_EXCHANGE)
        body_skip(body, *count - before);
    return changed;
}

static bool take_round(struct connection *connection)
{
    static bool (*const steps[])(struct connection *) = {
        [PHASE_REQUEST] = step_request, [PHASE_SOCKS_REQUEST] = step_socks_request, [PHASE_DIALING] = step_dialing,
        [PHASE_TUNNEL] = step_tunnel,   [PHASE_EXCHANGE] = step_exchange,           [PHASE_CLOSING] = step_closing,
        [PHASE_JOINING] = step_joining, [PHASE_BREAKING] = step_breaking,
    };

    if (connection->client < 0 || connection->phase == PHASE_JOINING)
        return steps[connection->phase](connection);
    if (connection->phase == PHASE_SECRET)
        return connection->proxy->secrets->step(connection);
    bool changed = buffer_fill(&connection->up, connection->client, NULL);
    if (connection->server >= 0)
        changed |= read_server(connection);
    changed |= steps[connection->phase](connection);
    if (connection->phase == PHASE_SECRET)
        return true;
    changed |= buffer_drain(&connection->down, connection->client);
    if (connection->server >= 0 && connection->phase != PHASE_JOINING)
        changed |= buffer_drain(&connection->up, connection->server);
    if (connection->flow)
        flows_flush(connection->proxy);
    return changed;
}

/* The sockets are edge-triggered, so a connection goes on until nothing changes, or else books another turn. */
static void on_ready(EVENT_ARGUMENTS(context))
{
    struct connection *connection = context;

    for (int round = 0; round < ROUNDS_IN_A_TURN; round++) {
        bool changed = take_round(connection);
        if (connection->up.reset || connection->down.unwanted) {
            connection_break(connection);
            return;
        }
        if (connection->phase == PHASE_OVER) {
            connection_free(connection);
            return;
        }
        if (!changed)
            return;
        if (round == 0 && connection->server >= 0 && connection->phase != PHASE_JOINING)
            timer_start(connection->deadline, connection->proxy->plan.idle_ms);
    }
    timer_start(connection->resume, 0);
}

static void on_connection(evutil_socket_t fd, UNUSED short kinds, void *context)
{
    const struct listener *listener = context;
    int client = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (client < 0)
        return;
    struct connection *connection = connection_new(listener->proxy, on_ready);
    connection_take_client(connection, client);
    if (listener->rule)
        open_direct(connection, listener->rule);
}

void serve_connections(struct proxy *proxy)
{
    for (size_t i = 0; i < proxy->listener_count; i++) {
        struct listener *listener = &proxy->listeners[i];
        if (listener->fd < 0)
            continue;
        listener->accepting = must(event_new(proxy->base, listener->fd, EV_READ | EV_PERSIST, on_connection, listener));
        event_add(listener->accepting, NULL);
    }
    relay_start(proxy, on_ready);
}
