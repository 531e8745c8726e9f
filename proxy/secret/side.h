/* One socket of a connection that is looked into, with or without TLS. Nothing here waits. */
#pragma once

#include "proto/scope/destination.h"
#include "proxy/buffer.h"

#include <event2/buffer.h>
#include <openssl/ssl.h>

struct side {
    int socket;                      /* borrowed */
    SSL *tls;                        /* or NULL */
    struct evbuffer *early, *unsent; /* as on the wire */
    uint64_t *received, *sent;       /* counters, or NULL */
    bool has_failed;                 /* in TLS, or by ending with no close_notify */
    bool is_reset;                   /* the peer takes no more */
};

bool sides_start(void);
void side_open(struct side *side, int socket);
/* As the server of the sandbox's client, whose first bytes are the unseen ones of `first`. */
void side_accept(struct side *side, const struct destination *host, struct buffer *first);
/* As a client, which goes no further unless the server proves to be `host`. */
void side_connect(struct side *side, const struct destination *host);
void side_close(struct side *side);

/* Moves its handshake on. Returns whether that is over, well or not. */
bool side_is_settled(struct side *side);
/* Each returns whether anything changed. */
bool side_read(struct side *side, struct buffer *into);
bool side_flush(struct side *side);
void side_write(struct side *side, const void *data, size_t size);
void side_say_farewell(struct side *side);
