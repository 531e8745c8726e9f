#include "proxy/secret/inspection.h"

#include "proxy/exchange.h"
#include "proxy/secret/side.h"
#include "proxy/secret/vault.h"
#include "proxy/stats.h"
#include "proxy/swap/fields.h"
#include "proxy/swap/talk.h"

#include <stdio.h>

#define UNSENT_MAX_BYTES (256 * KIB)
#define PAUSE_MS 100

/* A connection that is only watched uses nothing but the talk's `sighting` and `strays`. */
struct inspection {
    struct connection *connection;
    struct talk talk;
    struct side client, server;
    struct event *pause; /* NULL unless the connection has been taken */
    bool has_shaken_hands, is_paused, is_closing;
    char trouble[160];
};

static void count(struct connection *connection, const struct destination *host, secret_set secrets, bool are_sent)
{
    for (size_t i = 0; i < SCOPE_MAX_SECRETS; i++)
        if (secrets >> i & 1)
            stats_count_secret(connection->proxy->stats, host, i, are_sent);
}

static void to_server(void *inspection, const void *data, size_t size)
{
    side_write(&((struct inspection *)inspection)->server, data, size);
}

static void to_client(void *inspection, const void *data, size_t size)
{
    side_write(&((struct inspection *)inspection)->client, data, size);
}

static const struct bindings *bindings_for(void *inspection)
{
    return vault_bindings(&((struct inspection *)inspection)->talk.host);
}

static void on_count(void *context, secret_set secrets, bool are_sent)
{
    struct inspection *inspection = context;

    count(inspection->connection, &inspection->talk.host, secrets, are_sent);
}

static void on_misdirected(void *inspection, const struct destination *named)
{
    struct proxy_stats *stats = ((struct inspection *)inspection)->connection->proxy->stats;

    if (named)
        stats_count(stats, named, RULING_HOST, NULL);
    else
        stats->malformed++;
}

static void on_pause(EVENT_ARGUMENTS(context))
{
    struct inspection *inspection = context;

    inspection->is_paused = true;
    event_active(inspection->connection->resume, EV_TIMEOUT, 0);
}

void inspection_forget(struct connection *connection)
{
    struct inspection *inspection = connection->inspection;

    if (inspection && inspection->pause) {
        event_free(inspection->pause);
        side_close(&inspection->client);
        side_close(&inspection->server);
        talk_clear(&inspection->talk);
    }
    free(inspection);
    connection->inspection = NULL;
}

static struct inspection *begin(struct connection *connection)
{
    inspection_forget(connection);
    connection->inspection = must(calloc(1, sizeof *connection->inspection));
    connection->inspection->connection = connection;
    return connection->inspection;
}

void inspection_watch_head(struct connection *connection, const void *data, size_t size)
{
    struct swap swap = { .bindings = vault_bindings(NULL) };

    swap_fields(&swap, (struct span){ data, size });
    count(connection, &connection->target, swap.stray, false);
    begin(connection)->talk.strays = swap.stray;
}

void inspection_watch(struct connection *connection, const struct body *body, const void *data, size_t size)
{
    struct talk *talk = &(connection->inspection ?: begin(connection))->talk;
    struct body rest = body ? *body : (struct body){ .state = BODY_UNTIL_CLOSE, .plain_bytes = UINT64_MAX };

    sighting_add_body(&talk->sighting, vault_bindings(NULL), &rest, (struct span){ data, size });
    count(connection, &connection->target, talk->sighting.seen & ~talk->strays, false);
    talk->strays |= talk->sighting.seen;
}

void inspection_take(struct connection *connection, const struct destination *hello)
{
    static const struct talk_calls calls = { to_server, to_client, bindings_for, on_count, on_misdirected };
    struct inspection *inspection = begin(connection);

    inspection->talk.calls = &calls;
    inspection->talk.context = inspection;
    inspection->talk.host = hello ? *hello : connection->target;
    inspection->talk.is_tls = hello != NULL;
    inspection->talk.by_url = connection->dialect == DIALECT_PLAIN;
    inspection->pause = must(evtimer_new(connection->proxy->base, on_pause, inspection));
    side_open(&inspection->client, connection->client);
    side_open(&inspection->server, connection->server);
    inspection->server.received = &connection->traffic->received_bytes;
    inspection->server.sent = &connection->traffic->sent_bytes;
    if (hello) {
        side_accept(&inspection->client, hello, &connection->up);
        side_connect(&inspection->server, hello);
    }
    connection_enter(connection, PHASE_SECRET);
}

/* The client's handshake is finished even if the server's fails, so that it can be told why. */
static bool shake_hands(struct inspection *inspection)
{
    struct connection *connection = inspection->connection;
    struct side *server = &inspection->server;
    bool client_is_settled = side_is_settled(&inspection->client);

    if (inspection->client.has_failed) {
        inspection->talk.state = TALK_OVER;
        return true;
    }
    if (!side_is_settled(server) || !client_is_settled)
        return false;
    inspection->has_shaken_hands = true;
    if (!server->has_failed)
        return true;
    long verdict = SSL_get_verify_result(server->tls);
    if (verdict == X509_V_OK)
        connection->traffic->failed++;
    else
        stats_count(connection->proxy->stats, &inspection->talk.host, RULING_CERTIFICATE, NULL);
    snprintf(inspection->trouble, sizeof inspection->trouble, "%s%s",
             verdict == X509_V_OK ? "the TLS handshake with it failed" : "its certificate is not valid: ",
             verdict == X509_V_OK ? "" : X509_verify_cert_error_string(verdict));
    inspection->talk.trouble = inspection->trouble;
    return true;
}

static struct span unseen(const struct buffer *buffer)
{
    return (struct span){ (const char *)buffer_unseen(buffer), buffer_unseen_size(buffer) };
}

static bool has_room(const struct side *side)
{
    return evbuffer_get_length(side->unsent) < UNSENT_MAX_BYTES;
}

static bool pass_upward(struct inspection *inspection)
{
    struct buffer *up = &inspection->connection->up;
    bool changed = side_read(&inspection->client, up);
    size_t taken = has_room(&inspection->server) ? talk_from_client(&inspection->talk, unseen(up), up->ended) : 0;

    buffer_skip(up, taken);
    return changed || taken > 0;
}

/* A pause is the server's own silence, and never the result of a client that is slow to read. */
static bool pass_downward(struct inspection *inspection)
{
    struct buffer *down = &inspection->connection->down;
    size_t taken = 1;

    if (!has_room(&inspection->client)) {
        event_del(inspection->pause);
        return inspection->is_paused = false;
    }
    bool changed = side_read(&inspection->server, down);
    inspection->is_paused &= !changed;
    enum pace pace = down->ended ? PACE_ENDED : inspection->is_paused ? PACE_PAUSED : PACE_GOING;
    while (taken > 0 && has_room(&inspection->client)) {
        taken = talk_from_server(&inspection->talk, unseen(down), pace);
        buffer_skip(down, taken);
        changed |= taken > 0;
    }
    if (changed)
        event_del(inspection->pause);
    else if (!inspection->is_paused && !evtimer_pending(inspection->pause, NULL) &&
             (inspection->talk.echo.held.size > 0 || buffer_unseen_size(down) > 0))
        timer_start(inspection->pause, PAUSE_MS);
    return changed;
}

/* The client sees the server's end as it was: with no close_notify, or as a reset. */
static bool close_down(struct inspection *inspection)
{
    struct connection *connection = inspection->connection;
    enum talk_state state = inspection->talk.state;
    bool is_cut = state == TALK_CUT || (connection->down.reset && inspection->talk.response.state == BODY_UNTIL_CLOSE);

    if (!inspection->is_closing && !is_cut &&
        (!inspection->server.has_failed || inspection->talk.response.state != BODY_UNTIL_CLOSE))
        side_say_farewell(&inspection->client);
    inspection->is_closing = true;
    if (evbuffer_get_length(inspection->client.unsent) > 0) {
        /* A client may read nothing until it has written all. */
        if (state != TALK_NEXT)
            buffer_skip(&connection->up, buffer_unseen_size(&connection->up));
        return state != TALK_NEXT && buffer_fill(&connection->up, connection->client, NULL);
    }
    inspection_forget(connection);
    if (state == TALK_NEXT)
        await_next_request(connection);
    else
        connection_enter(connection, is_cut ? PHASE_BREAKING : PHASE_CLOSING);
    return true;
}

bool inspection_step(struct connection *connection)
{
    struct inspection *inspection = connection->inspection;
    enum talk_state before = inspection->talk.state;
    bool changed = false;

    /* Our answer to CONNECT may not have gone yet. */
    if (!buffer_is_sent(&connection->down))
        return buffer_drain(&connection->down, connection->client);
    if (before < TALK_NEXT && !inspection->has_shaken_hands)
        changed = shake_hands(inspection);
    if (before < TALK_NEXT && inspection->has_shaken_hands) {
        changed |= pass_upward(inspection);
        changed |= side_flush(&inspection->server);
        changed |= pass_downward(inspection);
    }
    changed |= side_flush(&inspection->server);
    changed |= side_flush(&inspection->client);
    connection->down.unwanted |= inspection->client.is_reset;
    changed |= inspection->talk.state != before;
    if (inspection->talk.state >= TALK_NEXT)
        changed |= close_down(inspection);
    if (connection->flow)
        flows_flush(connection->proxy);
    return changed;
}
