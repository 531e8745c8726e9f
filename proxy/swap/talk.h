/*
 * The HTTP between a sandbox and a host that gets a secret, in the clear and one exchange at a time. It does no input
 * or output of its own.
 */
#pragma once

#include "proxy/parse/http_head.h"
#include "proxy/swap/frames.h"
#include "proxy/swap/sighting.h"

enum talk_state {
    TALK_IDLE,
    TALK_ASKED,     /* a request's head has gone */
    TALK_ANSWERING, /* so has the response's */
    TALK_FRAMES,
    TALK_NEXT, /* an exchange that came by an absolute URL is whole, and the next may be for any host */
    TALK_OVER,
    TALK_CUT, /* the client must not take what it has for the whole */
};

struct talk_calls {
    void (*to_server)(void *context, const void *data, size_t size);
    void (*to_client)(void *context, const void *data, size_t size);
    const struct bindings *(*bindings)(void *context); /* as they are now */
    /* Each comes before the bytes go. */
    void (*count)(void *context, secret_set secrets, bool are_sent);
    void (*misdirected)(void *context, const struct destination *named); /* NULL for a malformed request */
};

/* It starts with the first five fields filled in. */
struct talk {
    const struct talk_calls *calls;
    void *context;
    struct destination host;
    bool is_tls, by_url;

    const char *trouble; /* if set, why the server is not spoken to. A request gets this for its answer */
    enum talk_state state;
    struct body request, response;
    bool is_head, is_old, keeps_alive, asks_websocket, is_reused;
    bool writes_chunks, has_last_chunk;
    secret_set strays; /* that have been counted for this request */
    struct sighting sighting;
    struct echo echo;
    struct frames frames;
};

/* Each takes a step, and returns how many of the bytes it is done with. Those that it leaves must be given again. */
size_t talk_from_client(struct talk *talk, struct span data, bool has_ended);
size_t talk_from_server(struct talk *talk, struct span data, enum pace pace);
void talk_clear(struct talk *talk);
