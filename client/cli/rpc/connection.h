/* JSON-RPC over the daemon's socket. Any number of calls may be in flight; only the last two functions wait. */
#pragma once

#include "client/cli/base/queue.h"
#include "proto/json/json.h"

#define CALL_TIMEOUT_MS 30000 /* for calls that the daemon answers at once */
#define NO_TIMEOUT (-1)

struct connection {
    int fd;
    struct queue in, out;
    size_t searched; /* this much of `in` holds no newline */
    int64_t last_id;
    bool half_close; /* set it to shut down our side once all is sent, which ends the runs' stdin */
    bool ended;
    bool awaits_pair; /* whose answer is two results, and may be twice as long as any other */
};

#define CONNECTION_CLOSED ((struct connection){ .fd = -1 })

/* Returns -1 with errno. */
int connection_open(struct connection *connection, const char *socket_path);
void connection_close(struct connection *connection);

/* Each queues a call and returns its id, which is never 0. `params` is borrowed and may be NULL. */
int64_t connection_send(struct connection *connection, const char *method, struct json_object *params);
int64_t connection_send_stdin(struct connection *connection, const char *run, const void *data, size_t size, bool eof);

/* Writes what the socket will take, and returns the events to poll `fd` for. */
short connection_flush(struct connection *connection);

/* Reads what has arrived. Take every message with connection_next before reading again. */
void connection_read(struct connection *connection);

/* 1 and a message, which the caller owns; 0 if none is complete; -1 if the daemon has gone or makes no sense. */
int connection_next(struct connection *connection, struct json_object **message, struct error *error);

/* Whether `message` answers call `id`. An error with no id answers every call: the daemon could not read ours. */
bool message_answers(struct json_object *message, int64_t id);

/* Waits for the next message. */
int connection_receive(struct connection *connection, int timeout_ms, struct json_object **message,
                       struct error *error);

/* Makes one call and waits for its reply, which holds "result" or "error". Other messages are dropped. */
int connection_call(struct connection *connection, const char *method, struct json_object *params, int timeout_ms,
                    struct json_object **reply, struct error *error);
