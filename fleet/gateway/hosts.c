#include "fleet/gateway/hosts.h"

#include "client/cli/print/terminal.h"
#include "fleet/wire/frame.h"

#include <inttypes.h>

#define LATE_MS 1300
#define FULL_MS 300 /* in case its offer is lost */
#define CONTENDED_MS 1000
#define SHUN_MS 100

static int explain_version(const struct host *host, struct error *error)
{
    return error_set(error, REASON_BUSY,
                     "the host %s (Sallyport %s) speaks version %" PRId64 " of the fleet's protocol, and this gateway "
                     "(Sallyport " SALLYPORT_VERSION ") version %d, so it gets no work; install the same on both",
                     host->presence.audience, host->presence.version, host->presence.protocol, FLEET_PROTOCOL);
}

static void remove_host(struct hosts *hosts, struct host *host, const char *why)
{
    say("the host %s %s", host->presence.audience, why);
    LIST_REMOVE(host, link);
    free(host);
    hosts->count--;
    hosts->image_epoch++;
}

static struct host *add_host(struct hosts *hosts, const struct presence *presence)
{
    struct host *earlier = presence->state == HOST_INCOMPATIBLE ? NULL : hosts_by_key(hosts, presence->key.id);
    struct host *host = must(calloc(1, sizeof *host));
    struct error error;

    if (earlier)
        remove_host(hosts, earlier, "has another agent now");
    host->presence = *presence;
    LIST_INSERT_HEAD(&hosts->all, host, link);
    hosts->count++;
    hosts->image_epoch++;
    if (host_is_up(host)) {
        say("the host %s has joined", presence->audience);
    } else {
        explain_version(host, &error);
        say("%s", error.message);
    }
    return host;
}

void hosts_take_presence(void *context, struct text message)
{
    struct hosts *hosts = context;
    struct presence presence;
    struct error ignored;
    struct host *host;

    if (presence_read(message, &presence, &ignored) < 0)
        return;
    LIST_FOREACH(host, &hosts->all, link)
        if (host->presence.address == presence.address)
            break;
    if (!host && (presence.state == HOST_GONE || hosts->count == MAX_HOSTS))
        return;
    bool is_news = !host || host->presence.state != presence.state;
    if (presence.state == HOST_GONE) {
        remove_host(hosts, host, "has left");
    } else {
        host = host ?: add_host(hosts, &presence);
        hosts->image_epoch += host->presence.load[LOAD_IMAGE_CHANGES] != presence.load[LOAD_IMAGE_CHANGES];
        host->presence = presence;
        host->heard_us = monotonic_us();
        host->others = MAX(MAX(presence.load[LOAD_BUSY], presence.load[LOAD_RUNNING]) - host->mine, 0);
        host->opening = 0;
    }
    if (is_news)
        hosts->changed(hosts->context);
}

void hosts_take_offer(struct hosts *hosts, uint64_t address)
{
    struct host *host = hosts_by_address(hosts, address);

    if (!host)
        return;
    host->full_until_us = 0;
    memset(host->shuns, 0, sizeof host->shuns);
    hosts->changed(hosts->context);
}

void hosts_forget_silent(struct hosts *hosts)
{
    uint64_t now_us = monotonic_us();

    for (struct host *host = LIST_FIRST(&hosts->all), *next; host; host = next) {
        next = LIST_NEXT(host, link);
        if (now_us - host->heard_us > SILENCE_MS * US_A_MS)
            remove_host(hosts, host, "is silent, and counts as dead");
    }
}

struct host *hosts_by_address(const struct hosts *hosts, uint64_t address)
{
    struct host *host;

    LIST_FOREACH(host, &hosts->all, link)
        if (host->presence.address == address && host_is_up(host))
            break;
    return host;
}

struct host *hosts_by_key(const struct hosts *hosts, const char *key_id)
{
    struct host *host;

    LIST_FOREACH(host, &hosts->all, link)
        if (host_is_up(host) && strcmp(host->presence.key.id, key_id) == 0)
            break;
    return host;
}

struct host *hosts_by_audience(const struct hosts *hosts, const char *audience)
{
    struct host *host;

    LIST_FOREACH(host, &hosts->all, link)
        if (host_is_up(host) && strcmp(host->presence.audience, audience) == 0)
            break;
    return host;
}

int64_t hosts_sum(const struct hosts *hosts, enum load_figure figure)
{
    const struct host *host;
    int64_t sum = 0;

    LIST_FOREACH(host, &hosts->all, link)
        sum += host->presence.load[figure];
    return sum;
}

int hosts_explain_none(const struct hosts *hosts, struct error *error)
{
    const struct host *host;

    LIST_FOREACH(host, &hosts->all, link)
        if (host_is_up(host))
            return error_set(error, REASON_BUSY, "every host of the fleet is draining; send this again later");
    if (hosts->count > 0)
        return explain_version(LIST_FIRST(&hosts->all), error);
    return error_set(error, REASON_BUSY,
                     "no host is in the fleet, or NATS is out of reach; `sallyport fleet host` joins one, and "
                     "`sallyport status` shows the connection");
}

bool host_is_late(const struct host *host)
{
    return monotonic_us() - host->heard_us > LATE_MS * US_A_MS;
}

void host_note_full(struct host *host)
{
    host->full_until_us = monotonic_us() + FULL_MS * US_A_MS;
    host->contended_until_us = monotonic_us() + CONTENDED_MS * US_A_MS;
}

void host_shun(struct host *host, const char *key_id)
{
    struct shun *shun = &host->shuns[host->next_shun++ % COUNT(host->shuns)];

    memcpy(shun->key, key_id, sizeof shun->key);
    shun->until_us = monotonic_us() + SHUN_MS * US_A_MS;
}

bool host_shuns(const struct host *host, const char *key_id)
{
    for (size_t i = 0; i < COUNT(host->shuns); i++)
        if (strcmp(host->shuns[i].key, key_id) == 0 && monotonic_us() < host->shuns[i].until_us)
            return true;
    return false;
}
