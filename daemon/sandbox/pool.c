#include "daemon/sandbox/pool.h"

#include "daemon/sandbox/inspect.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

/* A waiting sandbox holds the file systems of its folders, so it does not wait for ever. */
#define SPARE_LIFETIME_MS 120000
/*
 * Building takes the processor from runs. So it waits for the answer to a short one, and for its client to read it, but
 * not for a long one to end; and it waits less when the sandboxes of that spec are running out.
 */
#define REFILL_AFTER_RELEASE_MS 500
#define REFILL_URGENTLY_MS 20
#define SPARES_ENOUGH 2
#define REFILL_AFTER_ANSWER_MS 1

struct spare {
    TAILQ_ENTRY(spare) link;
    struct demand *demand;
    struct box *box;
    struct event *expiry;
};

struct demand {
    TAILQ_ENTRY(demand) link; /* the latest comes first */
    struct pool *pool;
    TAILQ_HEAD(, spare) spares;
    uint32_t spare_count;
    uint64_t releases, released_us;
    struct sandbox_spec *spec; /* only spec_size() bytes of it */
};

struct pool {
    struct daemon *daemon;
    TAILQ_HEAD(demand_list, demand) demands;
    uint32_t demand_count, spare_count;
    struct pool_figures figures;
    struct event *refill;
    uint64_t refill_pause_ms; /* what it was last started with */
    int mount_table;
    struct timespec etc_changed;
};

static void refill_in(struct pool *pool, uint64_t pause_ms)
{
    pool->refill_pause_ms = pause_ms;
    timer_start(pool->refill, pause_ms);
}

static struct box *spare_remove(struct spare *spare)
{
    struct demand *demand = spare->demand;
    struct box *box = spare->box;

    TAILQ_REMOVE(&demand->spares, spare, link);
    demand->spare_count--;
    demand->pool->spare_count--;
    event_free(spare->expiry);
    free(spare);
    return box;
}

static void demand_free(struct demand *demand)
{
    for (struct spare *spare = TAILQ_FIRST(&demand->spares), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        box_discard(spare_remove(spare));
    }
    TAILQ_REMOVE(&demand->pool->demands, demand, link);
    demand->pool->demand_count--;
    free(demand->spec);
    free(demand);
}

void pool_flush(struct pool *pool)
{
    for (struct demand *demand = TAILQ_FIRST(&pool->demands), *next; demand; demand = next) {
        next = TAILQ_NEXT(demand, link);
        demand_free(demand);
    }
}

/* One that was PARKED is replaced. One that never got so far would fail again, and a request will show why. */
static void on_spare_lost(void *owner)
{
    struct spare *spare = owner;
    struct demand *demand = spare->demand;
    bool wanted = spare->box->parked && monotonic_us() - demand->released_us < SPARE_LIFETIME_MS * 1000ULL;

    refill_in(demand->pool, REFILL_URGENTLY_MS);
    if (wanted)
        box_discard(spare_remove(spare));
    else
        demand_free(demand);
}

static void on_spare_error(void *owner, UNUSED const struct error *error)
{
    struct spare *spare = owner;

    box_destroy(spare->box);
    demand_free(spare->demand);
}

static void on_spare_expiry(EVENT_ARGUMENTS(context))
{
    on_spare_lost(context);
}

static void on_spare_report(void *owner, const union report *report, UNUSED size_t size)
{
    struct spare *spare = owner;
    struct error unused;

    /* The check at release is made in full all the same, but is quicker for finding /proc's entries in the cache. */
    if (report->type != MESSAGE_PARKED || inspect_waiting(spare->box, &unused) < 0) {
        on_spare_error(spare, NULL);
        return;
    }
    timer_start(spare->expiry, SPARE_LIFETIME_MS);
    refill_in(spare->demand->pool, REFILL_AFTER_ANSWER_MS);
}

static const struct box_listener listener = { on_spare_report, on_spare_error, on_spare_lost };

static void spare_build(struct demand *demand)
{
    struct daemon *daemon = demand->pool->daemon;
    struct error unused;

    struct box *box = box_launch(daemon, demand->spec, &unused);
    if (!box)
        return;
    struct spare *spare = must(calloc(1, sizeof *spare));
    *spare = (struct spare){ .demand = demand,
                             .box = box,
                             .expiry = must(evtimer_new(daemon->base, on_spare_expiry, spare)) };
    box_adopt(box, &listener, spare);
    timer_start(spare->expiry, daemon->config->settings.ready_timeout_ms);
    TAILQ_INSERT_TAIL(&demand->spares, spare, link);
    demand->spare_count++;
    demand->pool->spare_count++;
}

/* The places are shared evenly, and a spec never has more sandboxes waiting than it has had runs. */
static void on_refill(EVENT_ARGUMENTS(context))
{
    struct pool *pool = context;
    struct demand *poorest = NULL;
    struct demand *richest = NULL;
    struct demand *demand;

    TAILQ_FOREACH(demand, &pool->demands, link) {
        if (demand->spare_count < demand->releases && (!poorest || demand->spare_count < poorest->spare_count))
            poorest = demand;
        if (!richest || demand->spare_count >= richest->spare_count)
            richest = demand;
    }
    if (!poorest || !richest)
        return;
    if (pool->spare_count >= pool->daemon->config->settings.warm_sandboxes) {
        if (richest->spare_count <= poorest->spare_count + 1)
            return;
        box_discard(spare_remove(TAILQ_FIRST(&richest->spares)));
    }
    spare_build(poorest);
}

static struct demand *find_demand(const struct pool *pool, const struct sandbox_spec *spec)
{
    struct demand *demand;

    TAILQ_FOREACH(demand, &pool->demands, link)
        if (spec_size(demand->spec) == spec_size(spec) && memcmp(demand->spec, spec, spec_size(spec)) == 0)
            break;
    return demand;
}

/* A waiting sandbox has the mounts, and the files of /etc, that the host had when it was built. */
static bool host_has_changed(struct pool *pool)
{
    struct stat etc = { 0 };
    bool mounts_changed = poll(&(struct pollfd){ .fd = pool->mount_table, .events = POLLPRI }, 1, 0) != 0;

    stat("/etc", &etc);
    bool etc_changed =
        etc.st_mtim.tv_sec != pool->etc_changed.tv_sec || etc.st_mtim.tv_nsec != pool->etc_changed.tv_nsec;
    pool->etc_changed = etc.st_mtim;
    return mounts_changed || etc_changed;
}

struct box *pool_take(struct pool *pool, const struct sandbox_spec *spec)
{
    if (host_has_changed(pool))
        pool_flush(pool);
    struct demand *demand = find_demand(pool, spec);
    return demand && demand->spare_count > 0 ? spare_remove(TAILQ_FIRST(&demand->spares)) : NULL;
}

void pool_note_release(struct pool *pool, const struct sandbox_spec *spec, bool built_ahead)
{
    uint32_t places = pool->daemon->config->settings.warm_sandboxes;
    struct demand *demand = find_demand(pool, spec);

    *(built_ahead ? &pool->figures.hits : &pool->figures.misses) += 1;
    if (places == 0 || pool->daemon->draining)
        return;
    if (demand) {
        TAILQ_REMOVE(&pool->demands, demand, link);
    } else {
        if (pool->demand_count >= places)
            demand_free(TAILQ_LAST(&pool->demands, demand_list));
        demand = must(calloc(1, sizeof *demand));
        demand->pool = pool;
        demand->spec = spec_copy(spec);
        TAILQ_INIT(&demand->spares);
        pool->demand_count++;
    }
    TAILQ_INSERT_HEAD(&pool->demands, demand, link);
    demand->releases++;
    demand->released_us = monotonic_us();
    uint64_t pause_ms = demand->spare_count < SPARES_ENOUGH ? REFILL_URGENTLY_MS : REFILL_AFTER_RELEASE_MS;
    if (!evtimer_pending(pool->refill, NULL) || pause_ms < pool->refill_pause_ms)
        refill_in(pool, pause_ms);
}

void pool_note_answer(struct pool *pool)
{
    if (pool->demand_count > 0)
        refill_in(pool, REFILL_AFTER_ANSWER_MS);
}

struct pool_figures pool_figures(const struct pool *pool)
{
    struct pool_figures figures = pool->figures;
    const struct demand *demand;
    const struct spare *spare;

    TAILQ_FOREACH(demand, &pool->demands, link)
        TAILQ_FOREACH(spare, &demand->spares, link)
            figures.waiting += spare->box->parked;
    return figures;
}

struct pool *pool_new(struct daemon *daemon)
{
    struct pool *pool = must(calloc(1, sizeof *pool));

    pool->daemon = daemon;
    TAILQ_INIT(&pool->demands);
    pool->refill = must(evtimer_new(daemon->base, on_refill, pool));
    pool->mount_table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    return pool;
}

void pool_free(struct pool *pool)
{
    pool_flush(pool);
    event_free(pool->refill);
    fd_drop(&pool->mount_table);
    free(pool);
}
