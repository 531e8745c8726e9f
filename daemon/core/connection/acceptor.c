#include "daemon/core/connection/acceptor.h"

#define PAUSE_MS 50

static void on_pause_over(EVENT_ARGUMENTS(context))
{
    event_add(((struct acceptor *)context)->readable, NULL);
}

/* When there is no room, clients wait in the backlog and the loop does not spin on them. */
static void on_readable(evutil_socket_t listener, UNUSED short kinds, void *context)
{
    struct acceptor *acceptor = context;

    if (connections_make_room(acceptor->connections, acceptor->max_descriptors)) {
        int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client >= 0)
            connection_open(acceptor->connections, client);
        if (client >= 0 || errno == EAGAIN || errno == ECONNABORTED)
            return;
    }
    event_del(acceptor->readable);
    timer_start(acceptor->pause, PAUSE_MS);
}

void acceptor_start(struct acceptor *acceptor, struct connections *connections, int listener, uint64_t max_descriptors)
{
    *acceptor = (struct acceptor){ connections, max_descriptors };
    acceptor->readable = must(event_new(connections->base, listener, EV_READ | EV_PERSIST, on_readable, acceptor));
    acceptor->pause = must(evtimer_new(connections->base, on_pause_over, acceptor));
    event_add(acceptor->readable, NULL);
}

void acceptor_clear(struct acceptor *acceptor)
{
    event_free(acceptor->readable);
    event_free(acceptor->pause);
}
