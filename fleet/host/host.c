#include "fleet/host/host.h"

#include "client/cli/base/fields.h"
#include "client/cli/evidence/trusted.h"
#include "client/cli/print/terminal.h"
#include "fleet/host/relay.h"
#include "fleet/net/bucket.h"

#include <signal.h>

#define TICK_MS 50

struct agent {
    struct bus *bus;
    struct watch daemon;
    struct channels channels;
    struct room room;
    struct relays relays;
    bool is_leaving, has_left;
    int64_t image_calls; /* the daemon's own count comes only with its next hello */
    struct event *events[5];
};

static void announce(void *context)
{
    struct agent *agent = context;
    struct presence presence = agent->daemon.presence;
    struct text text;

    presence.address = bus_address(agent->bus);
    presence.state = !agent->daemon.is_up || agent->has_left                  ? HOST_GONE
                     : agent->relays.is_draining || agent->daemon.is_draining ? HOST_DRAINING
                                                                              : HOST_READY;
    presence.load[LOAD_BUSY] = room_busy(&agent->room);
    presence.load[LOAD_IMAGE_CHANGES] += agent->image_calls;
    auto_json struct json_object *object = presence_write(&presence);
    text.data = json_text(object, &text.size);
    bus_send_presence(agent->bus, text);
}

static void on_images_changed(void *context)
{
    ((struct agent *)context)->image_calls++;
    announce(context);
}

static void on_tick(EVENT_ARGUMENTS(context))
{
    struct agent *agent = context;

    room_review(&agent->room);
    if (agent->is_leaving && agent->relays.count == 0)
        event_base_loopbreak(agent->channels.base);
}

static void on_signal(evutil_socket_t number, UNUSED short kinds, void *context)
{
    struct agent *agent = context;
    bool leaves = number == SIGTERM || number == SIGINT;

    if (leaves && agent->is_leaving)
        event_base_loopbreak(agent->channels.base);
    agent->is_leaving |= leaves;
    agent->relays.is_draining = agent->is_leaving || number == SIGUSR1;
    if (agent->is_leaving)
        say("leaving the fleet once %zu calls have ended", agent->relays.count);
    else
        say("%s", agent->relays.is_draining ? "draining: no new runs or sessions until SIGUSR2" : "taking new work");
    announce(agent);
}

static void send_frame(void *agent, uint64_t peer, struct text frame)
{
    bus_send_frame(((struct agent *)agent)->bus, peer, frame);
}

static size_t max_frame_bytes(void *agent)
{
    return bus_max_bytes(((struct agent *)agent)->bus);
}

static void accept_channel(void *agent, struct channel *channel)
{
    relay_accept(&((struct agent *)agent)->relays, channel);
}

static int check_host_keys(const char *folder, struct error *error)
{
    __attribute__((cleanup(trusted_clear))) struct trusted keys = { 0 };

    return folder && trusted_load(folder, &keys, error) < 0 ? error_prefix(error, "--host-keys") : 0;
}

static void join(struct agent *agent, struct event_base *base, const char *host_keys)
{
    static const int signals[] = { SIGTERM, SIGINT, SIGUSR1, SIGUSR2 };

    agent->channels = (struct channels){ base,           bus_address(agent->bus), send_frame, max_frame_bytes,
                                         accept_channel, .context = agent };
    agent->room = (struct room){ &agent->channels, agent->daemon.presence.load };
    agent->relays = (struct relays){ agent->bus, &agent->daemon, &agent->room, host_keys, on_images_changed, agent };
    agent->daemon.changed = announce;
    agent->daemon.context = agent;
    channels_start(&agent->channels);
    bus_on_frame(agent->bus, channels_take_frame, &agent->channels);
    for (size_t i = 0; i < COUNT(signals); i++)
        agent->events[i] = signal_watch(base, signals[i], on_signal, agent);
    agent->events[COUNT(signals)] = timer_every(base, TICK_MS, on_tick, agent);
    announce(agent);
    say("the host %s has joined the fleet %s", agent->daemon.presence.audience, agent->daemon.fleet);
}

int host_run(struct event_base *base, struct json_object *options, struct error *error)
{
    static struct agent agent;
    const char *host_keys = get_string(options, "--host-keys");

    agent.daemon = (struct watch){ base, text_or(options, "--socket", "") };
    if (check_host_keys(host_keys, error) < 0 || watch_start(&agent.daemon, error) < 0 ||
        !(agent.bus = bus_open(base, options, agent.daemon.fleet, ROLE_HOST, error)) ||
        bucket_prepare(agent.bus, true, error) < 0)
        return -1;
    join(&agent, base, host_keys);
    event_base_dispatch(base);
    agent.has_left = true;
    announce(&agent);
    channels_stop(&agent.channels);
    bus_close(agent.bus);
    return bus_has_failed(agent.bus, error) ? -1 : 0;
}
