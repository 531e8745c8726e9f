#include "daemon/monitor/host/networks.h"

/* They hold the kernel's memory, so they go when runs stop coming. */
#define KEEP_MS 2000

static void on_expiry(EVENT_ARGUMENTS(context))
{
    struct networks *networks = context;

    while (networks->count > 0)
        close(networks_take(networks));
}

void networks_start(struct networks *networks, struct event_base *base)
{
    networks->expiry = must(evtimer_new(base, on_expiry, networks));
}

/* A proxy changes its namespace's routes and settings, and a sandbox's root owns the files of /proc/net. */
bool networks_suit(const struct networks *networks, const struct sandbox_spec *spec)
{
    return networks->can_be_joined && spec->network == NETWORK_NONE && !spec_is_root(spec);
}

int networks_take(struct networks *networks)
{
    return networks->count > 0 ? networks->kept[--networks->count] : -1;
}

void networks_keep(struct networks *networks, int *network)
{
    if (*network >= 0 && networks->count < COUNT(networks->kept)) {
        networks->kept[networks->count++] = fd_release(network);
        timer_start(networks->expiry, KEEP_MS);
    }
    fd_drop(network);
}
