/* A CONNECT or SOCKS tunnel. Bytes pass unchanged, but no byte of a ClientHello before all of it has been checked. */
#include "proxy/session.h"
#include "proxy/stats.h"

#include <sys/socket.h>

/* A client that resolved the name itself asks for an address; the name then needs a rule of its own. */
static bool may_name(const struct session *session, const struct destination *named)
{
    return destination_equals(named, &session->target) ||
           (session->target.kind == HOST_ADDRESS && proxy_allows(session->proxy, named));
}

static bool clear_upload(struct session *session)
{
    struct flow *up = &session->up;
    struct tls_name name;

    for (;;) {
        ssize_t size = tls_scan(&session->tls, flow_unseen(up), flow_unseen_size(up), session->target.port, &name);
        if (size == 0)
            return true;
        if (size < 0) {
            session->proxy->stats->malformed++;
            return false;
        }
        if (name.given && !may_name(session, &name.host)) {
            stats_count(session->proxy->stats, &name.host, RULING_TLS_NAME, NULL);
            return false;
        }
        session->traffic->sent_bytes += (uint64_t)size;
        up->cleared += (size_t)size;
    }
}

static void pass_on_end(const struct flow *flow, int sink, bool *is_shut)
{
    if (*is_shut || !flow->ended || !flow_is_sent(flow))
        return;
    shutdown(sink, SHUT_WR);
    *is_shut = true;
}

bool step_tunnel(struct session *session)
{
    if (!clear_upload(session) || session->down.reset || (session->down.ended && session->up.unwanted)) {
        session_enter(session, PHASE_CLOSING);
        return true;
    }
    pass_on_end(&session->up, session->server, &session->server_shut);
    pass_on_end(&session->down, session->client, &session->client_shut);
    if (session->server_shut && session->client_shut)
        session->phase = PHASE_OVER;
    return false;
}
