/* One client's socket: lines in, lines out. What the lines mean is up to the handlers. */
#pragma once

#include "daemon/core/capacity/budget.h"
#include "daemon/core/connection/framer.h"
#include "proto/base/events.h"

#include <event2/buffer.h>
#include <sys/queue.h>
#include <sys/socket.h>

struct connection {
    TAILQ_ENTRY(connection) link; /* the one heard from longest ago comes first */
    struct connections *set;
    int fd;
    struct ucred peer;
    bool spare;                        /* taken in beyond the limit */
    LIST_HEAD(, open_call) open_calls; /* the handlers' own; while there is one, the connection is not idle */
    unsigned session_calls;            /* likewise */
    struct outbox *outbox;             /* likewise */
    bool announces;                    /* likewise: it has asked for `starting` */
    bool holds_runs;                   /* likewise: each of its runs waits for `release` */
    bool has_renounced;                /* being an operator */

    void *held_for; /* likewise: what connection_hold was given, until connection_release */
    size_t held_line_bytes;

    struct framer framer;
    struct evbuffer *output;
    struct account account;
    struct event *readable, *writable, *line_timer, *closer;
    bool reading, input_ended, closing;
    bool was_refused; /* so its next line must wait its turn */
    bool yields;      /* it is doing so */
    TAILQ_ENTRY(connection) yielding_link;
    bool was_reset;     /* the client went with bytes unread */
    bool was_congested; /* `drained` is due */
};

struct connection_handlers {
    framer_sink *line; /* its context is the connection */
    void (*line_timed_out)(struct connection *connection);
    void (*input_ended)(struct connection *connection); /* a half-close: the client still reads */
    void (*drained)(struct connection *connection);
    void (*closing)(struct connection *connection); /* must empty `open_calls` */
    void (*memory_freed)(struct connections *set);
};

/* What all connections share. */
struct connections {
    struct event_base *base;
    const struct settings *settings;
    struct budget *budget;
    const struct connection_handlers *handlers;
    void *context; /* for the handlers */

    TAILQ_HEAD(, connection) all, yielding;
    uint64_t count, allowed;
    uint64_t refusals[REASON_COUNT];
    int hangups; /* an epoll set of the sockets that are not being read */
    struct event *hangup, *relief, *next_turn;
    uint64_t relief_asked_us, crowding_logged_us;
};

#define RELIEF_MS 250

/* In a shortage: starts the clock by which clients are found to have stalled. */
void connections_expect_relief(struct connections *set);
void connections_review_paused(struct connections *set);

/* Whether the handlers owe it an answer. */
static inline bool connection_awaits(const struct connection *connection)
{
    return !LIST_EMPTY(&connection->open_calls) || connection->session_calls > 0;
}

void connection_open(struct connections *set, int fd);

/* Frees it on the next turn of the loop. */
void connection_close(struct connection *connection);

/* Frees it now. Not from within one of its own calls. */
void connection_destroy(struct connection *connection);

/*
 * From within `line`: hands on no further line until connection_release. Returns the line for the caller to free. It
 * counts as the connection's input until then.
 */
char *connection_hold(struct connection *connection, void *held_for, const char *line, size_t size);
void connection_release(struct connection *connection);

/* After adding `added` bytes to `output`. */
void connection_queued(struct connection *connection, size_t added);

/* Whether output should be held back. If so, `drained` follows. */
bool connection_is_congested(struct connection *connection);

/* Starts or stops reading as memory allows, and closes a half-closed connection that has had all its answers. */
void connection_review(struct connection *connection);
