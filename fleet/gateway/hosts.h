/* The hosts that are up, as they describe themselves, and what this gateway has lately seen of each. */
#pragma once

#include "fleet/net/channel.h"
#include "fleet/wire/presence.h"

#define MAX_HOSTS 4096

struct host {
    LIST_ENTRY(host) link;
    struct presence presence;
    uint64_t heard_us, chosen_us;
    int64_t mine, others; /* the places that this gateway's runs have, and those of all other work */
    int64_t undecided;    /* of mine, the runs that it has neither started nor declined */
    int64_t opening;      /* sessions sent to it that its presence may not show yet */
    uint64_t full_until_us, contended_until_us;
    struct shun {
        char key[SHA256_HEX_BYTES];
        uint64_t until_us;
    } shuns[8];
    size_t next_shun;
};

struct hosts {
    struct channels *channels;
    void (*changed)(void *context);
    void *context;
    LIST_HEAD(, host) all;
    size_t count;
    uint64_t image_epoch; /* goes up whenever an image may have come or gone */
};

void hosts_take_presence(void *hosts, struct text message);
void hosts_take_offer(struct hosts *hosts, uint64_t address);
void hosts_forget_silent(struct hosts *hosts);

/* Each finds only a host that can take calls, as a draining one can. Keep its address, and not the pointer. */
struct host *hosts_by_address(const struct hosts *hosts, uint64_t address);
struct host *hosts_by_key(const struct hosts *hosts, const char *key_id);
struct host *hosts_by_audience(const struct hosts *hosts, const char *audience);

int64_t hosts_sum(const struct hosts *hosts, enum load_figure figure);
/* BUSY, with the reason why no host takes new work. Returns -1. */
int hosts_explain_none(const struct hosts *hosts, struct error *error);

static inline bool host_is_up(const struct host *host)
{
    return host->presence.state == HOST_READY || host->presence.state == HOST_DRAINING;
}

/* By this gateway's runs. One that the daemon holds back, as for its key's grant, takes no place from other keys. */
static inline int64_t host_places_used(const struct host *host)
{
    return host->mine - MIN(host->undecided, host->presence.load[LOAD_QUEUED]);
}

/* It has missed two announcements, and gets nothing that could go elsewhere. */
bool host_is_late(const struct host *host);

void host_note_full(struct host *host);
/* Keeps the key's work away from it for a moment. */
void host_shun(struct host *host, const char *key_id);
bool host_shuns(const struct host *host, const char *key_id);
