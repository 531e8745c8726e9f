#include "proxy/exchange.h"

#include "proxy/parse/http_head.h"
#include "proxy/refusal.h"

static ssize_t clear_body(struct body *body, struct buffer *buffer)
{
    ssize_t size = body_scan(body, buffer_unseen(buffer), buffer_unseen_size(buffer));

    buffer->cleared += (size_t)MAX(size, 0);
    return size;
}

static bool pass_response_head(struct connection *connection)
{
    static char rewritten[HTTP_REWRITTEN_MAX_BYTES];
    struct exchange *exchange = &connection->exchange;
    struct buffer *down = &connection->down;
    struct http_head head;

    if (!buffer_is_sent(down))
        return false;
    ssize_t size = http_parse_response(buffer_unseen(down), buffer_unseen_size(down), exchange->is_head, &head);
    if (size == 0 && !down->ended)
        return false;
    if (size <= 0) {
        refuse_for_server(connection, SOCKS_FAILURE, "no usable response from", size < 0 ? head.problem : "it hung up");
        return true;
    }
    if (head.code >= 200) {
        exchange->answered = true;
        exchange->response = head.body;
        exchange->keep_alive &= exchange->request.state == BODY_DONE && head.body.state != BODY_UNTIL_CLOSE;
    }
    buffer_say(down, rewritten, http_write_response(&head, exchange->keep_alive, rewritten));
    buffer_skip(down, (size_t)size);
    return true;
}

void await_next_request(struct connection *connection)
{
    struct buffer *up = &connection->up, *down = &connection->down;

    up->unwanted = true;
    buffer_drain(up, connection->server);
    up->unwanted = up->sink_reset = false;
    buffer_skip(down, buffer_unseen_size(down));
    down->ended = down->reset = false;
    connection_drop_server(connection);
    connection_enter(connection, PHASE_REQUEST);
}

static bool pass_response_body(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    ssize_t size = clear_body(&exchange->response, &connection->down);
    bool whole = exchange->response.state == BODY_DONE;

    if (!whole && server_broke_off(connection))
        connection_enter(connection, PHASE_BREAKING);
    else if (size < 0 || (whole ? !exchange->keep_alive : connection->down.ended))
        connection_enter(connection, PHASE_CLOSING);
    else if (whole && buffer_is_sent(&connection->down))
        await_next_request(connection);
    else
        return size > 0;
    return true;
}

bool step_exchange(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    const struct body before = exchange->request;
    const uint8_t *data = buffer_unseen(&connection->up);
    ssize_t size = clear_body(&exchange->request, &connection->up);

    if (size > 0 && connection->proxy->secrets)
        connection->proxy->secrets->watch(connection, &before, data, (size_t)size);
    if (size < 0 && !exchange->answered) {
        refuse_malformed(connection, "400 Bad Request", SOCKS_FAILURE, "the chunked body is malformed");
        return true;
    }
    if (size < 0 || (connection->up.ended && exchange->request.state != BODY_DONE)) {
        connection_enter(connection, exchange->answered ? PHASE_BREAKING : PHASE_CLOSING);
        return true;
    }
    connection->traffic->sent_bytes += (uint64_t)size;
    return exchange->answered ? pass_response_body(connection) : pass_response_head(connection);
}
