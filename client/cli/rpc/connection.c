#include "client/cli/rpc/connection.h"

#include "proto/base/base64.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define READ_BYTES (256 * KIB)

int connection_open(struct connection *connection, const char *socket_path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const struct timeval patience = { .tv_sec = CALL_TIMEOUT_MS / 1000 }; /* connect waits while the backlog is full */

    *connection = CONNECTION_CLOSED;
    if (strlen(socket_path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address.sun_path, socket_path, strlen(socket_path) + 1);
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    connection->fd = fd_release(&fd);
    return 0;
}

void connection_close(struct connection *connection)
{
    fd_drop(&connection->fd);
    free(connection->in.data);
    free(connection->out.data);
    *connection = CONNECTION_CLOSED;
}

static void begin_call(struct connection *connection, const char *method)
{
    char head[128];

    snprintf(head, sizeof head,
             "{\"jsonrpc\":\"2.0\",\"id\":%" PRId64 ",\"method\":\"%s\",\"params\":", ++connection->last_id, method);
    queue_add(&connection->out, head);
}

int64_t connection_send(struct connection *connection, const char *method, struct json_object *params)
{
    begin_call(connection, method);
    queue_add(&connection->out, params ? json_text(params, NULL) : "{}");
    queue_add(&connection->out, "}\n");
    return connection->last_id;
}

/* Encoded straight into the queue: json-c would copy the data twice and look at every character. */
int64_t connection_send_stdin(struct connection *connection, const char *run, const void *data, size_t size, bool eof)
{
    struct queue *out = &connection->out;

    begin_call(connection, "stdin");
    queue_add(out, "{\"run\":\"");
    queue_add(out, run);
    queue_add(out, "\",\"data\":\"");
    base64_encode(queue_reserve(out, BASE64_BYTES(size)), data, size);
    out->end += BASE64_BYTES(size);
    queue_add(out, eof ? "\",\"eof\":true}}\n" : "\",\"eof\":false}}\n");
    return connection->last_id;
}

short connection_flush(struct connection *connection)
{
    struct queue *out = &connection->out;

    while (out->start < out->end) {
        ssize_t sent = send(connection->fd, out->data + out->start, out->end - out->start, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            return POLLIN | POLLOUT;
        /* A daemon that hung up may have said why first, so the failure is left for the reading side to find. */
        out->start = sent < 0 ? out->end : out->start + (size_t)sent;
    }
    if (connection->half_close)
        shutdown(connection->fd, SHUT_WR);
    connection->half_close = false;
    return POLLIN;
}

void connection_read(struct connection *connection)
{
    ssize_t size = recv(connection->fd, queue_reserve(&connection->in, READ_BYTES), READ_BYTES, MSG_DONTWAIT);

    if (size > 0)
        connection->in.end += (size_t)size;
    else if (size == 0 || errno != EAGAIN)
        connection->ended = true;
}

int connection_next(struct connection *connection, struct json_object **message, struct error *error)
{
    struct queue *in = &connection->in;
    size_t held = in->end - in->start;
    const char *line = queue_reserve(in, 0) - held;
    const char *newline = memchr(line + connection->searched, '\n', held - connection->searched);

    if (!newline) {
        connection->searched = held;
        unsigned long long most = MESSAGE_MAX_BYTES * (connection->awaits_pair ? 2 : 1);
        if (held > most)
            return error_invalid(error, "the daemon sent a message of more than %llu MiB", most / MIB);
        return connection->ended ? error_invalid(error, "the daemon closed the connection before it answered") : 0;
    }
    connection->searched = 0;
    in->start += (size_t)(newline - line) + 1;
    if (json_parse(line, (size_t)(newline - line), message, error) < 0)
        return error_prefix(error, "the daemon's answer is not JSON");
    return 1;
}

bool message_answers(struct json_object *message, int64_t id)
{
    if (!get_field(message, "id"))
        return get_field(message, "error") != NULL;
    return get_integer(message, "id") == id;
}

int connection_receive(struct connection *connection, int timeout_ms, struct json_object **message, struct error *error)
{
    for (;;) {
        int found = connection_next(connection, message, error);
        if (found != 0)
            return found < 0 ? -1 : 0;
        struct pollfd watched = { .fd = connection->fd, .events = connection_flush(connection) };
        int ready = poll(&watched, 1, timeout_ms);
        if (ready == 0)
            return error_invalid(error, "the daemon did not answer within %d s", timeout_ms / 1000);
        if (ready < 0)
            return error_invalid(error, "waiting for the daemon: %s", strerror(errno));
        connection_read(connection);
    }
}

int connection_call(struct connection *connection, const char *method, struct json_object *params, int timeout_ms,
                    struct json_object **reply, struct error *error)
{
    int64_t id = connection_send(connection, method, params);

    for (;;) {
        struct json_object *message = NULL;
        if (connection_receive(connection, timeout_ms, &message, error) < 0)
            return -1;
        if (message_answers(message, id)) {
            *reply = message;
            return 0;
        }
        json_object_put(message);
    }
}
