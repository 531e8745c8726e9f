/* One connection from the sandbox, and the server's socket that goes with it. */
#pragma once

#include "proxy/buffer.h"
#include "proxy/dial.h"
#include "proxy/parse/http_body.h"
#include "proxy/parse/socks.h"
#include "proxy/parse/tls.h"

enum phase {
    PHASE_REQUEST, /* an HTTP request or a SOCKS greeting is awaited */
    PHASE_SOCKS_REQUEST,
    PHASE_DIALING,
    PHASE_TUNNEL,
    PHASE_EXCHANGE, /* one plain HTTP request and its response */
    PHASE_CLOSING,  /* our last words go out */
    PHASE_OVER,
};

enum dialect { DIALECT_PLAIN, DIALECT_CONNECT, DIALECT_SOCKS };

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
    struct tls_watch tls;
    struct exchange exchange;
};

/* The event loop owns it. `on_ready` is called with it whenever either socket may have changed. */
void connection_new(struct proxy *proxy, int client, event_callback_fn on_ready);
void connection_free(struct connection *connection);

void connection_enter(struct connection *connection, enum phase phase);
void connection_take_server(struct connection *connection, int server);
void connection_drop_server(struct connection *connection);
