/* From a request's first byte to a connected server. Every destination is judged here, before it is resolved. */
#include "proxy/parse/http_head.h"
#include "proxy/session.h"
#include "proxy/stats.h"

static void approach(struct session *session)
{
    struct proxy *proxy = session->proxy;

    if (!proxy_allows(proxy, &session->target)) {
        refuse_unlisted(session);
        return;
    }
    session->traffic = stats_count(proxy->stats, &session->target, RULING_ALLOWED, NULL);
    session->dial = dial_start(proxy, &session->target, session->resume);
    session_enter(session, PHASE_DIALING);
}

static bool await_more(struct session *session)
{
    if (session->up.ended)
        session_enter(session, PHASE_CLOSING);
    return session->up.ended;
}

static bool greet_socks(struct session *session)
{
    ssize_t size = socks_parse_greeting(flow_unseen(&session->up), flow_unseen_size(&session->up));
    const uint8_t answer[] = { SOCKS_VERSION, size > 0 ? 0 : UINT8_MAX };

    if (size == 0)
        return await_more(session);
    flow_say(&session->down, answer, sizeof answer);
    session->dialect = DIALECT_SOCKS;
    if (size > 0)
        flow_skip(&session->up, (size_t)size);
    else
        session->proxy->stats->malformed++;
    session_enter(session, size > 0 ? PHASE_SOCKS_REQUEST : PHASE_CLOSING);
    return true;
}

bool step_socks_request(struct session *session)
{
    enum socks_code refusal = SOCKS_FAILURE;
    ssize_t size =
        socks_parse_request(flow_unseen(&session->up), flow_unseen_size(&session->up), &session->target, &refusal);

    if (size == 0)
        return await_more(session);
    if (size < 0) {
        refuse_malformed(session, "", refusal, "");
        return true;
    }
    flow_skip(&session->up, (size_t)size);
    approach(session);
    return true;
}

bool step_request(struct session *session)
{
    static char rewritten[HTTP_REWRITTEN_MAX_BYTES];
    struct flow *up = &session->up;
    struct http_head head;

    if (flow_unseen_size(up) > 0 && *flow_unseen(up) == SOCKS_VERSION)
        return greet_socks(session);
    ssize_t size = http_parse_request(flow_unseen(up), flow_unseen_size(up), &head);
    if (size == 0)
        return await_more(session);
    if (size < 0) {
        refuse_malformed(session, head.too_large ? "431 Request Header Fields Too Large" : "400 Bad Request",
                         SOCKS_FAILURE, head.problem);
        return true;
    }
    session->target = head.target;
    session->dialect = head.is_connect ? DIALECT_CONNECT : DIALECT_PLAIN;
    session->exchange = (struct exchange){ .request = head.body, .is_head = head.is_head, .keep_alive = !head.closes };
    if (!head.is_connect)
        flow_say(up, rewritten, http_write_request(&head, rewritten));
    flow_skip(up, (size_t)size);
    approach(session);
    return true;
}

static void begin_relay(struct session *session)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    uint8_t granted[SOCKS_REPLY_MAX_BYTES];

    if (session->dialect == DIALECT_CONNECT)
        flow_say(&session->down, established, strlen(established));
    else if (session->dialect == DIALECT_SOCKS)
        flow_say(&session->down, granted, socks_write_reply(SOCKS_GRANTED, NULL, granted));
    session->traffic->sent_bytes += session->up.own.size;
    session_take_server(session, fd_release(&session->dial->socket));
    session_enter(session, session->dialect == DIALECT_PLAIN ? PHASE_EXCHANGE : PHASE_TUNNEL);
}

bool step_dialing(struct session *session)
{
    const struct dial *dial = session->dial;

    switch (dial->state) {
    case DIAL_RESOLVING:
    case DIAL_CONNECTING:
        return false;
    case DIAL_CONNECTED:
        begin_relay(session);
        break;
    case DIAL_FORBIDDEN:
        session->traffic->count--; /* it is counted as denied instead */
        refuse_address(session, &dial->refused, dial->refused_class);
        break;
    case DIAL_UNRESOLVED:
        refuse_for_server(session, SOCKS_UNREACHABLE, "cannot resolve", "no address was found");
        break;
    case DIAL_FAILED:
        refuse_for_server(session, dial->errnum == ECONNREFUSED ? SOCKS_REFUSED : SOCKS_UNREACHABLE,
                          "cannot connect to", strerror(dial->errnum));
        break;
    }
    dial_drop(&session->dial);
    return true;
}
