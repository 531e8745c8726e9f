/*
 * One plain HTTP request and its response. The client's connection may be kept, but the server's is not: a server that
 * finds the end of a request elsewhere than we did gets no second one to misread, and no second answer through.
 */
#include "proxy/parse/http_head.h"
#include "proxy/session.h"

static ssize_t clear_body(struct body *body, struct flow *flow)
{
    ssize_t size = body_scan(body, flow_unseen(flow), flow_unseen_size(flow));

    flow->cleared += (size_t)MAX(size, 0);
    return size;
}

static bool pass_response_head(struct session *session)
{
    static char rewritten[HTTP_REWRITTEN_MAX_BYTES];
    struct exchange *exchange = &session->exchange;
    struct flow *down = &session->down;
    struct http_head head;

    if (!flow_is_sent(down))
        return false;
    ssize_t size = http_parse_response(flow_unseen(down), flow_unseen_size(down), exchange->is_head, &head);
    if (size == 0 && !down->ended)
        return false;
    if (size <= 0) {
        refuse_for_server(session, SOCKS_FAILURE, "no usable response from", size < 0 ? head.problem : "it hung up");
        return true;
    }
    if (head.code >= 200) {
        exchange->answered = true;
        exchange->response = head.body;
        exchange->keep_alive &= exchange->request.state == BODY_DONE && head.body.state != BODY_UNTIL_CLOSE;
    }
    flow_say(down, rewritten, http_write_response(&head, exchange->keep_alive, rewritten));
    flow_skip(down, (size_t)size);
    return true;
}

/* Whatever else the server sent, or did not take, is dropped. */
static void await_next_request(struct session *session)
{
    struct flow *up = &session->up, *down = &session->down;

    up->unwanted = true;
    flow_drain(up, session->server);
    up->unwanted = false;
    flow_skip(down, flow_unseen_size(down));
    down->ended = down->reset = false;
    session_drop_server(session);
    session_enter(session, PHASE_REQUEST);
}

static bool pass_response_body(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    ssize_t size = clear_body(&exchange->response, &session->down);
    bool whole = exchange->response.state == BODY_DONE;

    if (size < 0 || (whole ? !exchange->keep_alive : session->down.ended))
        session_enter(session, PHASE_CLOSING);
    else if (whole && flow_is_sent(&session->down))
        await_next_request(session);
    else
        return size > 0;
    return true;
}

bool step_exchange(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    ssize_t size = clear_body(&exchange->request, &session->up);

    if (size < 0 && !exchange->answered) {
        refuse_malformed(session, "400 Bad Request", SOCKS_FAILURE, "the chunked body is malformed");
        return true;
    }
    if (size < 0 || (session->up.ended && exchange->request.state != BODY_DONE)) {
        session_enter(session, PHASE_CLOSING);
        return true;
    }
    session->traffic->sent_bytes += (uint64_t)size;
    return exchange->answered ? pass_response_body(session) : pass_response_head(session);
}
