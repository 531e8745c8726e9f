/* One client's socket: lines in, lines out, and the runs that end with it. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/rpc/framer.h"

#include <event2/buffer.h>
#include <sys/socket.h>

/* How much a client has sent or read, and since when by `waited_us`. */
struct pace {
    uint64_t bytes, since_us;
};

struct connection {
    TAILQ_ENTRY(connection) link; /* the one heard from longest ago comes first */
    struct daemon *daemon;
    int fd;
    struct ucred peer;
    LIST_HEAD(, run) runs;

    struct framer framer;
    struct evbuffer *output;
    struct pace input_pace, output_pace;
    struct event *readable, *writable, *line_timer, *closer;
    bool reading, input_ended, closing;
    bool was_congested; /* a run is waiting to be told that there is room again */
};

/* All connections, and the memory that they share: see budget.c. */
struct connections {
    struct daemon *daemon;
    TAILQ_HEAD(, connection) all;
    size_t count;
    uint64_t input_bytes, output_bytes;
    struct connection *finisher; /* may go on with a long line while the others wait for memory */
    uint64_t waited_us;          /* a clock that runs only while something is short and the loop keeps up */
    uint64_t relief_asked_us;
    int hangups; /* an epoll set of the sockets that are not being read */
    struct event *hangup, *relief;
};

struct connections *connections_new(struct daemon *daemon);
void connections_free(struct connections *connections);
bool connections_are_flushed(const struct connections *connections);

/* At the limit, the connection that has been idle longest gives way. Returns whether another fits. */
bool connections_make_room(struct connections *connections);

void connection_open(struct daemon *daemon, int fd);

/* Cancels its runs and frees it, on the next turn of the loop. */
void connection_close(struct connection *connection);

/* Frees it now. Not from within one of its own calls. */
void connection_destroy(struct connection *connection);

/* After adding `added` bytes to `output`. */
void connection_queued(struct connection *connection, size_t added);

/* Whether its runs should hold their output back. If so they are resumed once it has drained. */
bool connection_is_congested(struct connection *connection);

/* Starts or stops reading as memory allows, and closes a half-closed connection that has had all its answers. */
void connection_review(struct connection *connection);

bool connection_is_operator(const struct connection *connection);
