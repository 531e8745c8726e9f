#include "proxy/opening.h"

#include "proxy/parse/http_head.h"
#include "proxy/refusal.h"
#include "proxy/stats.h"

static void approach(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;

    if (!proxy_allows(proxy, &connection->target)) {
        refuse_unlisted(connection);
        return;
    }
    connection->traffic = stats_count(proxy->stats, &connection->target, RULING_ALLOWED, NULL);
    connection->dial = dial_start(proxy, &connection->target, connection->resume);
    connection_enter(connection, PHASE_DIALING);
}

static bool await_more(struct connection *connection)
{
    if (connection->up.ended)
        connection_enter(connection, PHASE_CLOSING);
    return connection->up.ended;
}

static bool greet_socks(struct connection *connection)
{
    ssize_t size = socks_parse_greeting(buffer_unseen(&connection->up), buffer_unseen_size(&connection->up));
    const uint8_t answer[] = { SOCKS_VERSION, size > 0 ? 0 : UINT8_MAX };

    if (size == 0)
        return await_more(connection);
    buffer_say(&connection->down, answer, sizeof answer);
    connection->dialect = DIALECT_SOCKS;
    if (size > 0)
        buffer_skip(&connection->up, (size_t)size);
    else
        connection->proxy->stats->malformed++;
    connection_enter(connection, size > 0 ? PHASE_SOCKS_REQUEST : PHASE_CLOSING);
    return true;
}

bool step_socks_request(struct connection *connection)
{
    enum socks_code refusal = SOCKS_FAILURE;
    ssize_t size = socks_parse_request(buffer_unseen(&connection->up), buffer_unseen_size(&connection->up),
                                       &connection->target, &refusal);

    if (size == 0)
        return await_more(connection);
    if (size < 0) {
        refuse_malformed(connection, "", refusal, "");
        return true;
    }
    buffer_skip(&connection->up, (size_t)size);
    approach(connection);
    return true;
}

bool step_request(struct connection *connection)
{
    static char rewritten[HTTP_REWRITTEN_MAX_BYTES];
    struct buffer *up = &connection->up;
    struct http_head head;

    if (buffer_unseen_size(up) > 0 && *buffer_unseen(up) == SOCKS_VERSION)
        return greet_socks(connection);
    ssize_t size = http_parse_request(buffer_unseen(up), buffer_unseen_size(up), &head);
    if (size == 0)
        return await_more(connection);
    if (size < 0) {
        refuse_malformed(connection, head.too_large ? "431 Request Header Fields Too Large" : "400 Bad Request",
                         SOCKS_FAILURE, head.problem);
        return true;
    }
    connection->target = head.target;
    connection->dialect = head.is_connect ? DIALECT_CONNECT : DIALECT_PLAIN;
    connection->exchange =
        (struct exchange){ .request = head.body, .is_head = head.is_head, .keep_alive = !head.closes };
    if (!head.is_connect)
        buffer_say(up, rewritten, http_write_request(&head, rewritten));
    buffer_skip(up, (size_t)size);
    approach(connection);
    return true;
}

static void begin_forwarding(struct connection *connection)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    uint8_t granted[SOCKS_REPLY_MAX_BYTES];

    if (connection->dialect == DIALECT_CONNECT)
        buffer_say(&connection->down, established, strlen(established));
    else if (connection->dialect == DIALECT_SOCKS)
        buffer_say(&connection->down, granted, socks_write_reply(SOCKS_GRANTED, NULL, granted));
    connection->traffic->sent_bytes += connection->up.own.size;
    connection_take_server(connection, fd_release(&connection->dial->socket));
    connection_enter(connection, connection->dialect == DIALECT_PLAIN ? PHASE_EXCHANGE : PHASE_TUNNEL);
}

bool step_dialing(struct connection *connection)
{
    const struct dial *dial = connection->dial;

    switch (dial->state) {
    case DIAL_RESOLVING:
    case DIAL_CONNECTING:
        return false;
    case DIAL_CONNECTED:
        begin_forwarding(connection);
        break;
    case DIAL_FORBIDDEN:
        connection->traffic->count--; /* it is counted as denied instead */
        refuse_address(connection, &dial->refused, dial->refused_class);
        break;
    case DIAL_UNRESOLVED:
        refuse_for_server(connection, SOCKS_UNREACHABLE, "cannot resolve", "no address was found");
        break;
    case DIAL_FAILED:
        refuse_for_server(connection, dial->errnum == ECONNREFUSED ? SOCKS_REFUSED : SOCKS_UNREACHABLE,
                          "cannot connect to", strerror(dial->errnum));
        break;
    }
    dial_drop(&connection->dial);
    return true;
}
