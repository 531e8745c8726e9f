#include "fleet/gateway/gateway.h"

#include "client/cli/base/fields.h"
#include "client/cli/print/terminal.h"
#include "fleet/gateway/listener.h"
#include "fleet/gateway/methods.h"
#include "fleet/gateway/route.h"

#include <signal.h>
#include <sys/socket.h>

#define TICK_MS 100
#define TICKS_A_REVIEW 10
#define ACCEPTS_A_TURN 64

struct gateway {
    struct bus *bus;
    struct channels channels;
    struct hosts hosts;
    struct locator locator;
    struct copies copies;
    struct jobs jobs;
    struct clients clients;
    const char *path;
    int listener;
    uint64_t ticks;
    struct event *acceptor, *tick, *signals[2];
};

static void on_connection(EVENT_ARGUMENTS(context))
{
    struct gateway *gateway = context;

    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = accept4(gateway->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN) /* such as EMFILE, which would come again at once; the next tick goes on */
            event_del(gateway->acceptor);
        if (fd < 0)
            return;
        client_accept(&gateway->clients, fd);
    }
}

static void stop_listening(struct gateway *gateway)
{
    if (gateway->listener < 0)
        return;
    unlink(gateway->path);
    event_drop(&gateway->acceptor);
    fd_drop(&gateway->listener);
}

static void on_tick(EVENT_ARGUMENTS(context))
{
    struct gateway *gateway = context;

    hosts_forget_silent(&gateway->hosts);
    copies_review(&gateway->copies);
    clients_review(&gateway->clients);
    if (++gateway->ticks % TICKS_A_REVIEW == 0)
        routing_review(&gateway->jobs);
    routing_wake(&gateway->jobs);
    if (gateway->acceptor)
        event_add(gateway->acceptor, NULL);
    /* An answer that is on its way to a client still has its channel. */
    if (gateway->jobs.is_draining && gateway->jobs.count == 0 && gateway->channels.count == 0)
        event_base_loopbreak(gateway->channels.base);
}

static void on_signal(EVENT_ARGUMENTS(context))
{
    struct gateway *gateway = context;

    if (gateway->jobs.is_draining)
        event_base_loopbreak(gateway->channels.base);
    stop_listening(gateway);
    routing_drain(&gateway->jobs);
    say("stopping once %zu calls have ended", gateway->jobs.count);
}

static void send_frame(void *gateway, uint64_t peer, struct text frame)
{
    bus_send_frame(((struct gateway *)gateway)->bus, peer, frame);
}

static size_t max_frame_bytes(void *gateway)
{
    return bus_max_bytes(((struct gateway *)gateway)->bus);
}

static void on_room(void *gateway, uint64_t peer)
{
    hosts_take_offer(&((struct gateway *)gateway)->hosts, peer);
}

static void assemble(struct gateway *gateway, struct event_base *base)
{
    struct jobs *jobs = &gateway->jobs;

    gateway->channels =
        (struct channels){ base, bus_address(gateway->bus), send_frame, max_frame_bytes, NULL, on_room, gateway };
    gateway->hosts = (struct hosts){ &gateway->channels, routing_wake, jobs };
    gateway->locator = (struct locator){ &gateway->hosts, routing_wake, jobs };
    TAILQ_INIT(&gateway->locator.unused);
    gateway->copies = (struct copies){ &gateway->hosts, routing_wake, jobs };
    gateway->clients = (struct clients){ base, &method_handlers, jobs };
    *jobs = (struct jobs){ gateway->bus, &gateway->hosts, &gateway->locator, &gateway->copies };
    routing_start(jobs);
    channels_start(&gateway->channels);
    bus_on_frame(gateway->bus, channels_take_frame, &gateway->channels);
    bus_on_presence(gateway->bus, hosts_take_presence, &gateway->hosts);
}

/* Until every host has been heard once, a session could seem not to exist. */
static void hear_hosts(struct event_base *base)
{
    event_base_loopexit(base, &(struct timeval){ .tv_usec = (PRESENCE_INTERVAL_MS + TICK_MS) * US_A_MS });
    event_base_dispatch(base);
}

int gateway_run(struct event_base *base, struct json_object *options, struct error *error)
{
    static struct gateway gateway;
    const char *fleet = text_or(options, "fleet", "");

    gateway.path = text_or(options, "--listen", "");
    if (!(gateway.bus = bus_open(base, options, fleet, ROLE_GATEWAY, error)) ||
        bucket_prepare(gateway.bus, false, error) < 0)
        return -1;
    assemble(&gateway, base);
    hear_hosts(base);
    gateway.signals[0] = signal_watch(base, SIGTERM, on_signal, &gateway);
    gateway.signals[1] = signal_watch(base, SIGINT, on_signal, &gateway);
    if ((gateway.listener = listener_open(gateway.path, error)) < 0)
        return -1;
    gateway.acceptor = must(event_new(base, gateway.listener, EV_READ | EV_PERSIST, on_connection, &gateway));
    gateway.tick = timer_every(base, TICK_MS, on_tick, &gateway);
    event_add(gateway.acceptor, NULL);
    say("the gateway of the fleet %s is listening on %s", fleet, gateway.path);
    event_base_dispatch(base);

    stop_listening(&gateway);
    for (struct client *client = LIST_FIRST(&gateway.clients.all), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        client_close(client);
    }
    channels_stop(&gateway.channels);
    bus_close(gateway.bus);
    return bus_has_failed(gateway.bus, error) ? -1 : 0;
}
