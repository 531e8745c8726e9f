#include "proxy/session.h"

#include <sys/socket.h>

#define UP_BUFFER_BYTES (64 * KIB)
#define DOWN_BUFFER_BYTES (256 * KIB)
#define REQUEST_MS 30000 /* for the whole of a request's head, however it trickles in */
#define CLOSING_MS 2000
#define ROUNDS_IN_A_TURN 16

void session_drop_server(struct session *session)
{
    event_drop(&session->server_ready);
    fd_drop(&session->server);
}

static void session_free(struct session *session)
{
    session->proxy->connections--;
    event_add(session->proxy->accepting, NULL);
    dial_drop(&session->dial);
    session_drop_server(session);
    event_free(session->client_ready);
    event_free(session->resume);
    event_free(session->deadline);
    close(session->client);
    flow_clear(&session->up);
    flow_clear(&session->down);
    free(session);
}

void session_enter(struct session *session, enum phase phase)
{
    uint64_t idle_ms = session->proxy->plan.idle_ms;

    session->phase = phase;
    timer_start(session->deadline, phase < PHASE_DIALING ? MIN(idle_ms, REQUEST_MS) : idle_ms);
    if (phase == PHASE_CLOSING)
        session_drop_server(session);
}

/* Closing with input unread would reset the connection, and the client might never see why it was refused. */
static bool step_closing(struct session *session)
{
    bool discarded = session->up.start < session->up.end;

    session->up.start = session->up.cleared = session->up.end;
    if (!flow_is_sent(&session->down))
        return discarded;
    if (session->up.ended) {
        session->phase = PHASE_OVER;
    } else if (!session->client_shut) {
        session->client_shut = true;
        shutdown(session->client, SHUT_WR);
        timer_start(session->deadline, CLOSING_MS);
    }
    return discarded;
}

/* What needs no look is spliced. */
static bool read_server(struct session *session)
{
    struct flow *down = &session->down;
    struct body *body = &session->exchange.response;
    uint64_t *count = &session->traffic->received_bytes, before = *count;
    uint64_t plain = session->phase == PHASE_TUNNEL ? UINT64_MAX : body->plain_bytes;

    if (plain == 0 || flow_unseen_size(down) > 0)
        return flow_fill(down, session->server, count);
    if (down->ended || !flow_is_sent(down))
        return false;
    bool changed = flow_splice(down, session->server, session->client, session->proxy->pipe, plain, count);
    if (session->phase == PHASE_EXCHANGE)
        body_skip(body, *count - before);
    return changed;
}

static bool take_round(struct session *session)
{
    static bool (*const steps[])(struct session *) = {
        [PHASE_REQUEST] = step_request, [PHASE_SOCKS_REQUEST] = step_socks_request, [PHASE_DIALING] = step_dialing,
        [PHASE_TUNNEL] = step_tunnel,   [PHASE_EXCHANGE] = step_exchange,           [PHASE_CLOSING] = step_closing,
    };

    bool changed = flow_fill(&session->up, session->client, NULL);
    if (session->server >= 0)
        changed |= read_server(session);
    changed |= steps[session->phase](session);
    changed |= flow_drain(&session->down, session->client);
    if (session->server >= 0)
        changed |= flow_drain(&session->up, session->server);
    return changed;
}

/* The sockets are edge-triggered, so a session goes on until nothing changes, or else books another turn. */
static void on_ready(EVENT_ARGUMENTS(context))
{
    struct session *session = context;

    for (int round = 0; round < ROUNDS_IN_A_TURN; round++) {
        bool changed = take_round(session);
        if (session->phase == PHASE_OVER || session->up.reset || session->down.unwanted) {
            session_free(session);
            return;
        }
        if (!changed)
            return;
        if (round == 0 && session->server >= 0)
            timer_start(session->deadline, session->proxy->plan.idle_ms);
    }
    timer_start(session->resume, 0);
}

static void on_deadline(EVENT_ARGUMENTS(context))
{
    session_free(context);
}

static struct event *watch_socket(struct session *session, int fd)
{
    struct event *ready =
        must(event_new(session->proxy->base, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_ready, session));

    event_add(ready, NULL);
    return ready;
}

void session_take_server(struct session *session, int server)
{
    session->server = server;
    session->server_ready = watch_socket(session, server);
}

/* At the limit, further connections wait in the kernel's queue. */
static void on_connection(evutil_socket_t listener, UNUSED short kinds, void *context)
{
    struct proxy *proxy = context;
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (client < 0)
        return;
    if (++proxy->connections == PROXY_MAX_CONNECTIONS)
        event_del(proxy->accepting);

    struct session *session = must(malloc(sizeof *session));
    *session = (struct session){ .proxy = proxy, .client = client, .server = -1 };
    flow_init(&session->up, UP_BUFFER_BYTES);
    flow_init(&session->down, DOWN_BUFFER_BYTES);
    session->client_ready = watch_socket(session, client);
    session->resume = must(evtimer_new(proxy->base, on_ready, session));
    session->deadline = must(evtimer_new(proxy->base, on_deadline, session));
    session_enter(session, PHASE_REQUEST);
}

void sessions_listen(struct proxy *proxy, int listener)
{
    proxy->accepting = must(event_new(proxy->base, listener, EV_READ | EV_PERSIST, on_connection, proxy));
    event_add(proxy->accepting, NULL);
}
