/* One connection from the sandbox. Each phase has a step, which looks at what has come and says what may go on. */
#pragma once

#include "proxy/dial.h"
#include "proxy/flow.h"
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

struct session {
    struct proxy *proxy;
    enum phase phase;
    enum dialect dialect;
    int client, server;
    bool client_shut, server_shut; /* we have told it that no more will come */
    struct event *client_ready, *server_ready, *resume, *deadline;
    struct flow up, down;

    struct destination target;
    struct traffic *traffic;
    struct dial *dial;
    struct tls_watch tls;
    struct exchange exchange;
};

/* session.c */
void sessions_listen(struct proxy *proxy, int listener);
void session_enter(struct session *session, enum phase phase);
void session_take_server(struct session *session, int server);
void session_drop_server(struct session *session);

/* The steps, each of which returns whether it changed anything: opening.c, tunnel.c, exchange.c */
bool step_request(struct session *session);
bool step_socks_request(struct session *session);
bool step_dialing(struct session *session);
bool step_tunnel(struct session *session);
bool step_exchange(struct session *session);

/* refusal.c: each answers in the session's dialect and closes it. */
void refuse_malformed(struct session *session, const char *status, enum socks_code code, const char *problem);
void refuse_unlisted(struct session *session);
void refuse_address(struct session *session, const struct address *address, enum address_class class);
void refuse_for_server(struct session *session, enum socks_code code, const char *what, const char *why);
