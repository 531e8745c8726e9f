#include "fleet/gateway/placement.h"

#define SHUNNED_LOAD 1e6
#define LATE_LOAD 1e9
/* So many more sessions on a host that has an image are worth a copy to one that has not. */
#define COPY_COST_SESSIONS 4

static bool has_room(const struct host *host, const struct wish *wish)
{
    const int64_t *load = host->presence.load;
    int64_t wanted = (int64_t)wish->summary->part_count;
    uint64_t now_us = monotonic_us();

    if (host_is_late(host) || host_shuns(host, wish->summary->parts[0].key))
        return false;
    if (wish->key_is_idle && load[LOAD_PLACES] > load[LOAD_MAX_RUNNING] &&
        host->mine + host->others + wanted <= load[LOAD_PLACES])
        return true;
    /* What other gateways have there is old news, so the host decides. While it declines, it gets one at a time. */
    return now_us >= host->full_until_us && (now_us >= host->contended_until_us || host->undecided == 0) &&
           host_places_used(host) + MIN(wanted, load[LOAD_MAX_RUNNING]) <= load[LOAD_MAX_RUNNING];
}

static double load_of(const struct host *host, const struct wish *wish, bool lacks_image)
{
    const int64_t *load = host->presence.load;
    bool opens = wish->summary->action == ACTION_OPEN;
    int64_t used = opens ? load[LOAD_SESSIONS] + host->opening : host->mine + host->others;
    int64_t most = load[opens ? LOAD_MAX_SESSIONS : LOAD_MAX_RUNNING];
    bool is_unlikely = (opens && used >= most) || host_shuns(host, wish->summary->parts[0].key);

    if (host->presence.address == wish->home && !is_unlikely && !host_is_late(host) && (!opens || used == 0))
        return lacks_image ? 0 : -1;
    used += opens && lacks_image ? COPY_COST_SESSIONS : 0;
    return (double)used / (double)MAX(most, 1) + (is_unlikely ? SHUNNED_LOAD : 0) +
           (host_is_late(host) ? LATE_LOAD : 0);
}

struct candidate {
    struct host *host;
    double load;
    size_t image;
};

static void consider(struct candidate *best, struct candidate next)
{
    if (!best->host || next.load < best->load ||
        (!(next.load > best->load) && next.host->chosen_us < best->host->chosen_us))
        *best = next;
}

/* The first image that it lacks, or COUNT(images). */
static size_t find_lacking(const struct host *host, const struct wish *wish)
{
    size_t i = 0;

    while (i < COUNT(wish->images) && (!wish->images[i] || location_has(wish->images[i], host->presence.address)))
        i++;
    return i;
}

void placement_choose(const struct hosts *hosts, const struct copies *copies, const struct wish *wish,
                      struct choice *out)
{
    struct candidate holder = { 0 }, other = { 0 };
    struct host *host;
    bool is_hopeless = true, has_cause = false;

    LIST_FOREACH(host, &hosts->all, link) {
        size_t lacking = find_lacking(host, wish);
        bool lacks = lacking < COUNT(wish->images);

        if (host->presence.state != HOST_READY)
            continue;
        if (lacks && copy_state(copies, wish->images[lacking], host->presence.address, &out->why) == COPY_FAILED) {
            has_cause = true;
            continue;
        }
        is_hopeless = false;
        if (!wish->needs_room || has_room(host, wish))
            consider(lacks ? &other : &holder, (struct candidate){ host, load_of(host, wish, lacks), lacking });
    }
    bool is_worth_copy = !holder.host || (wish->summary->action == ACTION_OPEN && other.load <= holder.load);
    out->host = holder.host;
    out->target = is_worth_copy ? other.host : NULL;
    out->image = other.image;
    out->is_hopeless = is_hopeless;
    if (is_hopeless && !has_cause)
        hosts_explain_none(hosts, &out->why);
}

uint64_t placement_choose_home(const struct hosts *hosts)
{
    static const struct summary any_run;
    struct choice choice;

    placement_choose(hosts, NULL, &(struct wish){ &any_run }, &choice);
    if (!choice.host)
        return 0;
    choice.host->chosen_us = monotonic_us();
    return choice.host->presence.address;
}
