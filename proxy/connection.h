/* One connection from the sandbox, and the server's socket that goes with it. */
#pragma once

#include "proxy/buffer.h"
#include "proxy/dial.h"
#include "proxy/flow.h"
#include "proxy/parse/http_body.h"
#include "proxy/parse/socks.h"
#include "proxy/parse/tls.h"

enum phase {
    PHASE_REQUEST, /* an HTTP request or a SOCKS greeting is awaited */
    PHASE_SOCKS_REQUEST,
    PHASE_DIALING,
    PHASE_JOINING, /* its flow has yet to give it the socket in the sandbox */
    PHASE_TUNNEL,
    PHASE_EXCHANGE, /* one plain HTTP request and its response */
    PHASE_SECRET,   /* to a host that gets a secret */
    PHASE_CLOSING,  /* our last words go out */
    PHASE_BREAKING, /* what the server sent goes out, and then a reset */
    PHASE_OVER,
};

/* A direct client does not know of us, so we say nothing to it. */
enum dialect { DIALECT_PLAIN, DIALECT_CONNECT, DIALECT_SOCKS, DIALECT_DIRECT };

struct exchange {
    struct body request, response;
    bool is_head, keep_alive;
    bool answered; /* the response's head has been passed on */
};

struct connection {
    struct proxy *proxy;
    enum phase phase;
    enum dialect dialect;
    int client, server;
    bool client_shut, server_shut; /* we have told it that no more will come */
    event_callback_fn on_ready;
    struct event *client_ready, *server_ready, *resume, *deadline;
    struct buffer up, down;

    struct destination target;
    struct traffic *traffic;
    struct dial *dial;
    struct flow *flow;
    struct tls_watch tls;
    struct exchange exchange;
    bool has_sent;                 /* a tunnel has passed a byte on */
    struct inspection *inspection; /* only with secrets */
};

static inline bool server_broke_off(const struct connection *connection)
{
    return connection->down.reset || (connection->down.ended && connection->up.sink_reset);
}

/* The event loop owns it. `on_ready` is called with it whenever either socket may have changed. */
struct connection *connection_new(struct proxy *proxy, event_callback_fn on_ready);
void connection_free(struct connection *connection);
/* Frees it with a reset to both ends, so that neither takes what it has for the whole. */
void connection_break(struct connection *connection);

void connection_enter(struct connection *connection, enum phase phase);
void connection_take_flow(struct connection *connection, struct flow *flow);
void connection_take_client(struct connection *connection, int client);
void connection_take_server(struct connection *connection, int server);
void connection_drop_server(struct connection *connection);
