#include "proxy/serve.h"

#include "proxy/connection.h"
#include "proxy/exchange.h"
#include "proxy/opening.h"
#include "proxy/tunnel.h"

#include <sys/socket.h>

#define CLOSING_MS 2000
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
    };

    bool changed = buffer_fill(&connection->up, connection->client, NULL);
    if (connection->server >= 0)
        changed |= read_server(connection);
    changed |= steps[connection->phase](connection);
    changed |= buffer_drain(&connection->down, connection->client);
    if (connection->server >= 0)
        changed |= buffer_drain(&connection->up, connection->server);
    return changed;
}

/* The sockets are edge-triggered, so a connection goes on until nothing changes, or else books another turn. */
static void on_ready(EVENT_ARGUMENTS(context))
{
    struct connection *connection = context;

    for (int round = 0; round < ROUNDS_IN_A_TURN; round++) {
        bool changed = take_round(connection);
        if (connection->phase == PHASE_OVER || connection->up.reset || connection->down.unwanted) {
            connection_free(connection);
            return;
        }
        if (!changed)
            return;
        if (round == 0 && connection->server >= 0)
            timer_start(connection->deadline, connection->proxy->plan.idle_ms);
    }
    timer_start(connection->resume, 0);
}

static void on_connection(evutil_socket_t listener, UNUSED short kinds, void *context)
{
    struct proxy *proxy = context;
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (client >= 0)
        connection_new(proxy, client, on_ready);
}

void serve_connections(struct proxy *proxy, int listener)
{
    proxy->accepting = must(event_new(proxy->base, listener, EV_READ | EV_PERSIST, on_connection, proxy));
    event_add(proxy->accepting, NULL);
}
