#include "fleet/gateway/client.h"

#include "fleet/gateway/remote.h"
#include "fleet/wire/call.h"

#include <poll.h>
#include <sys/socket.h>

#define CONGESTED_BYTES MIB
#define UNREAD_MAX_BYTES (64 * MIB)      /* beyond it, the client's calls are not read */
#define UNFINISHED_MAX_BYTES (512 * MIB) /* of all clients' lines */
#define LINE_TIMEOUT_MS 30000

struct carried {
    TAILQ_ENTRY(carried) link;
    struct client *client;
    struct channel *channel;
    uint64_t end; /* of its answer, in the client's stream */
};

static void put_down(struct carried *carried, bool finished)
{
    channel_close(carried->channel, finished);
    TAILQ_REMOVE(&carried->client->carried, carried, link);
    free(carried);
}

static void on_carried_line(UNUSED void *carried, UNUSED enum message_kind kind, UNUSED struct text line)
{
}

static void on_carried_closed(void *carried, UNUSED bool finished)
{
    put_down(carried, false);
}

static const struct channel_handlers carried_handlers = { on_carried_line, remote_ignore_drained, on_carried_closed };

void client_carry(struct client *client, struct channel *channel)
{
    struct carried *carried = must(malloc(sizeof *carried));

    *carried = (struct carried){ .client = client,
                                 .channel = channel,
                                 .end = client->lines->written_bytes + lines_unwritten_bytes(client->lines) };
    TAILQ_INSERT_TAIL(&client->carried, carried, link);
    channel_own(channel, &carried_handlers, carried);
}

void client_close(struct client *client)
{
    client->set->handlers->closing(client);
    for (struct carried *carried = TAILQ_FIRST(&client->carried), *next; carried; carried = next) {
        next = TAILQ_NEXT(carried, link);
        put_down(carried, false);
    }
    lines_close(client->lines);
    json_object_put(client->listed);
    LIST_REMOVE(client, link);
    client->set->count--;
    free(client);
}

/* One that has only shut down its writing side still gets its answers. */
static bool is_done(const struct client *client)
{
    struct pollfd watched = { client->lines->fd };

    if (client->lines->cannot_write)
        return true;
    if (!client->lines->has_ended)
        return false;
    return (client->job_count == 0 && lines_unwritten_bytes(client->lines) == 0) || poll(&watched, 1, 0) > 0;
}

static void on_line(void *context, struct text line)
{
    struct client *client = context;
    struct error error;

    client->line_begun_us = 0;
    if (line.data) {
        client->set->handlers->line(client, line);
        return;
    }
    error_set(&error, REASON_TOO_LARGE, "a message has %llu bytes at most; stream stdin, or mount large files",
              MESSAGE_MAX_BYTES);
    client_refuse(client, "null", RPC_REFUSED, &error, NULL);
}

static void on_ended(void *context)
{
    struct client *client = context;

    if (is_done(client))
        client_close(client);
    else
        client->set->handlers->input_ended(client);
}

static void on_written(void *context)
{
    struct client *client = context;

    for (struct carried *carried = TAILQ_FIRST(&client->carried), *next; carried; carried = next) {
        next = TAILQ_NEXT(carried, link);
        if (client->lines->cannot_write || carried->end > client->lines->written_bytes)
            break;
        put_down(carried, true);
    }
    if (is_done(client)) {
        client_close(client);
        return;
    }
    lines_pause(client->lines, lines_unwritten_bytes(client->lines) > UNREAD_MAX_BYTES);
    if (client->was_congested && !client_is_congested(client)) {
        client->was_congested = false;
        client->set->handlers->relieved(client);
    }
}

static const struct lines_handlers handlers = { on_line, on_ended, on_written };

void client_accept(struct clients *set, int fd)
{
    struct client *client = must(calloc(1, sizeof *client));
    struct ucred peer = { .uid = (uid_t)-1 };
    struct error error;

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
    client->set = set;
    client->uid = peer.uid;
    client->lines = lines_new(set->base, fd, MESSAGE_MAX_BYTES, &handlers, client);
    TAILQ_INIT(&client->carried);
    LIST_INSERT_HEAD(&set->all, client, link);
    if (++set->count <= MAX_CLIENTS)
        return;
    error_set(&error, REASON_BUSY, "all %d of the gateway's connections are in use; try again shortly", MAX_CLIENTS);
    client_refuse(client, "null", RPC_REFUSED, &error, NULL);
    lines_pause(client->lines, true);
    client->lines->has_ended = true;
}

static bool is_stuck(struct client *client, bool is_short_of_memory)
{
    const struct framer *framer = &client->lines->framer;
    uint64_t now_us = monotonic_us();

    if (!framer_is_mid_line(framer) || client->lines->is_paused)
        client->line_begun_us = 0;
    else if (!client->line_begun_us)
        client->line_begun_us = now_us;
    if (is_short_of_memory && framer->held_bytes > UNFINISHED_MAX_BYTES / MAX_CLIENTS)
        return true;
    return client->line_begun_us && client->job_count == 0 &&
           now_us - client->line_begun_us > LINE_TIMEOUT_MS * US_A_MS;
}

void clients_review(struct clients *set)
{
    size_t unfinished_bytes = 0;

    for (struct client *client = LIST_FIRST(&set->all), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        unfinished_bytes += client->lines->framer.held_bytes;
        if (is_done(client) || is_stuck(client, unfinished_bytes > UNFINISHED_MAX_BYTES))
            client_close(client);
    }
}

static void end_line(struct client *client, struct text rest)
{
    lines_add(client->lines, rest);
    lines_add(client->lines, text_of("\n"));
    client->was_congested |= client_is_congested(client);
    if (lines_unwritten_bytes(client->lines) > UNREAD_MAX_BYTES)
        lines_pause(client->lines, true);
}

void client_answer(struct client *client, const char *id, struct text answer)
{
    lines_add(client->lines, text_of(ANSWER_START));
    lines_add(client->lines, text_of(id));
    lines_add(client->lines, text_of(","));
    end_line(client, answer);
}

void client_result(struct client *client, const char *id, struct json_object *result)
{
    auto_json struct json_object *answer = must(json_object_new_object());

    put_field(answer, "result", result);
    client_answer(client, id, text_of(json_text(answer, NULL) + strlen("{")));
}

void client_refuse(struct client *client, const char *id, int code, const struct error *error, struct json_object *data)
{
    auto_free char *answer = answer_refusal(code, error, data);

    client->set->refusals[error->reason]++;
    client_answer(client, id, text_of(answer));
}

void client_notify(struct client *client, struct text line)
{
    end_line(client, line);
}

bool client_is_congested(const struct client *client)
{
    return lines_unwritten_bytes(client->lines) > CONGESTED_BYTES;
}
