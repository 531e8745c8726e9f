#include "proxy/opening.h"

#include "proxy/names.h"
#include "proxy/parse/http_head.h"
#include "proxy/refusal.h"
#include "proxy/stats.h"
#include "proxy/upstream.h"

/* Not every client heeds no_proxy, or reads it alike. What it sends to the task's own server is in no record. */
static bool call_own_server(struct connection *connection)
{
    static const uint8_t usual[4] = { 127, 0, 0, 1 };
    static struct traffic unrecorded;
    const struct destination *target = &connection->target;
    const uint8_t *ipv4 = address_ipv4(&target->address);
    struct endpoint server = { address_from_ipv4(ipv4 && ipv4[0] != 0 ? ipv4 : usual), target->port };

    if (connection->dialect == DIALECT_DIRECT || target->port == PROXY_PORT ||
        !(target->kind == HOST_ADDRESS ? address_is_loopback(&target->address) : !strcmp(target->name, "localhost")))
        return false;
    if (target->kind == HOST_ADDRESS && !ipv4)
        server.address = (struct address){ { [15] = 1 } };
    connection->traffic = &unrecorded;
    connection_take_flow(connection, flow_call(connection->proxy, &server));
    connection_enter(connection, PHASE_JOINING);
    return true;
}

static bool is_for_secrets(const struct connection *connection)
{
    const struct secret_calls *secrets = connection->proxy->secrets;

    return secrets && connection->dialect == DIALECT_PLAIN && proxy_allows(connection->proxy, &connection->target) &&
           secrets->wants_request(connection);
}

static void approach(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;

    if (!proxy_allows(proxy, &connection->target)) {
        if (!call_own_server(connection))
            refuse_unlisted(connection);
        return;
    }
    connection->traffic = stats_count(proxy->stats, &connection->target, RULING_ALLOWED, NULL);
    connection->dial =
        dial_start(proxy, &connection->target, connection->dialect == DIALECT_PLAIN && !is_for_secrets(connection),
                   connection->resume);
    connection_enter(connection, PHASE_DIALING);
}

void open_direct(struct connection *connection, const struct destination *target)
{
    connection->dialect = DIALECT_DIRECT;
    connection->target = *target;
    event_active(connection->resume, EV_TIMEOUT, 0);
    if (target->port == 0) /* no rule can name it, and no record hold it */
        refuse_malformed(connection, "", SOCKS_FAILURE, "");
    else
        approach(connection);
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
    names_restore(&connection->target);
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
    names_restore(&head.target);
    connection->target = head.target;
    connection->dialect = head.is_connect ? DIALECT_CONNECT : DIALECT_PLAIN;
    connection->exchange =
        (struct exchange){ .request = head.body, .is_head = head.is_head, .keep_alive = !head.closes };
    if (head.is_https) {
        refuse_https_url(connection);
        return true;
    }
    if (is_for_secrets(connection)) {
        approach(connection);
        return true;
    }
    if (connection->proxy->secrets && !head.is_connect)
        connection->proxy->secrets->watch_head(connection, buffer_unseen(up), (size_t)size);
    if (!head.is_connect)
        buffer_say(up, rewritten,
                   http_write_request(&head, upstream_takes_http(connection->proxy, &head.target), rewritten));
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
    connection_enter(connection, connection->dialect == DIALECT_PLAIN ? PHASE_EXCHANGE : PHASE_TUNNEL);
    if (is_for_secrets(connection))
        connection->proxy->secrets->take(connection, NULL);
}

bool step_joining(struct connection *connection)
{
    const struct flow *flow = connection->flow;

    if (connection->client >= 0 && connection->server >= 0)
        begin_forwarding(connection);
    else if (flow->state == FLOW_REFUSED)
        refuse_own_port(connection);
    else if (flow->is_finished)
        connection->phase = PHASE_OVER;
    else
        return false;
    return true;
}

bool step_dialing(struct connection *connection)
{
    const struct dial *dial = connection->dial;

    switch (dial->state) {
    case DIAL_CHECKING:
    case DIAL_CONNECTING:
    case DIAL_ASKING:
        return false;
    case DIAL_CONNECTED:
        connection_take_server(connection, fd_release(&connection->dial->socket));
        connection_enter(connection, PHASE_JOINING);
        if (connection->flow)
            flow_admit(connection->proxy, connection->flow);
        break;
    case DIAL_FORBIDDEN:
        connection->traffic->count--; /* it is counted as denied instead */
        refuse_address(connection, &dial->refused, dial->refused_class);
        break;
    case DIAL_UNRESOLVED:
        refuse_for_server(connection, SOCKS_UNREACHABLE,
                          dial->by_upstream ? "cannot resolve the upstream proxy for" : "cannot resolve",
                          "no address was found");
        break;
    case DIAL_FAILED:
        refuse_for_server(connection, dial->errnum == ECONNREFUSED ? SOCKS_REFUSED : SOCKS_UNREACHABLE,
                          dial->by_upstream ? "cannot reach the upstream proxy for" : "cannot connect to",
                          strerror(dial->errnum));
        break;
    case DIAL_DECLINED:
        refuse_for_server(connection, SOCKS_FAILURE, "the upstream proxy gave no tunnel to", dial->reply->problem);
        break;
    }
    dial_drop(&connection->dial);
    return true;
}
