#include "proxy/tunnel.h"

#include "proxy/stats.h"

#include <sys/socket.h>

/* A client that resolved the name itself asks for an address; the name then needs a rule of its own. */
static bool may_name(const struct connection *connection, const struct destination *named)
{
    return destination_equals(named, &connection->target) ||
           (connection->target.kind == HOST_ADDRESS && proxy_allows(connection->proxy, named));
}

/* Returns whether the tunnel has been taken over. */
static bool offer_to_secrets(struct connection *connection, const struct tls_name *name, size_t size)
{
    const struct secret_calls *secrets = connection->proxy->secrets;
    bool is_tls = connection->tls.state != TLS_OTHER_PROTOCOL;
    const struct destination *hello = !is_tls ? NULL : name->given ? &name->host : &connection->target;

    if (!connection->has_sent && secrets->wants_tunnel(connection, hello)) {
        secrets->take(connection, hello);
        return true;
    }
    connection->has_sent = true;
    if (!is_tls)
        secrets->watch(connection, NULL, buffer_unseen(&connection->up), size);
    return false;
}

static bool clear_upload(struct connection *connection)
{
    struct buffer *up = &connection->up;
    struct tls_name name;

    for (;;) {
        ssize_t size =
            tls_scan(&connection->tls, buffer_unseen(up), buffer_unseen_size(up), connection->target.port, &name);
        if (size == 0)
            return true;
        if (size < 0) {
            connection->proxy->stats->malformed++;
            return false;
        }
        if (name.given && !may_name(connection, &name.host)) {
            stats_count(connection->proxy->stats, &name.host, RULING_TLS_NAME, NULL);
            return false;
        }
        if (connection->proxy->secrets && offer_to_secrets(connection, &name, (size_t)size))
            return true;
        connection->traffic->sent_bytes += (uint64_t)size;
        up->cleared += (size_t)size;
    }
}

static void pass_on_end(const struct buffer *buffer, int sink, bool *is_shut)
{
    if (*is_shut || !buffer->ended || !buffer_is_sent(buffer))
        return;
    shutdown(sink, SHUT_WR);
    *is_shut = true;
}

bool step_tunnel(struct connection *connection)
{
    if (server_broke_off(connection)) {
        connection_enter(connection, PHASE_BREAKING);
        return true;
    }
    if (!clear_upload(connection) || (connection->down.ended && connection->up.unwanted)) {
        connection_enter(connection, PHASE_CLOSING);
        return true;
    }
    if (connection->phase == PHASE_SECRET)
        return true;
    pass_on_end(&connection->up, connection->server, &connection->server_shut);
    pass_on_end(&connection->down, connection->client, &connection->client_shut);
    if (connection->server_shut && connection->client_shut)
        connection->phase = PHASE_OVER;
    return false;
}
