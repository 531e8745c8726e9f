#include "daemon/core/sandbox/pool.h"

#include <poll.h>
#include <sys/queue.h>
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
    struct sandbox *sandbox;
    struct event *expiry;
};

struct demand {
    TAILQ_ENTRY(demand) link; /* the latest comes first */
    struct pool *pool;
    TAILQ_HEAD(, spare) spares;
    uint32_t spare_count;
    uint64_t releases, released_us;
    bool is_behind;            /* its latest run found none waiting */
    char key_id[KEY_ID_BYTES]; /* of the latest run, under whose grant more are built */
    struct sandbox_spec *spec; /* only spec_size() bytes of it */
};

struct pool {
    const struct sandbox_source *source;
    const struct settings *settings;
    bool stopped;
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

static struct sandbox *spare_remove(struct spare *spare)
{
    struct demand *demand = spare->demand;
    struct sandbox *sandbox = spare->sandbox;

    TAILQ_REMOVE(&demand->spares, spare, link);
    demand->spare_count--;
    demand->pool->spare_count--;
    event_free(spare->expiry);
    free(spare);
    return sandbox;
}

static void demand_free(struct demand *demand)
{
    for (struct spare *spare = TAILQ_FIRST(&demand->spares), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, link);
        sandbox_close(spare_remove(spare));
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

void pool_forget_layer(struct pool *pool, uint32_t layer)
{
    for (struct demand *demand = TAILQ_FIRST(&pool->demands), *next; demand; demand = next) {
        const struct stored *stored = &demand->spec->stored;
        uint32_t i = 0;

        next = TAILQ_NEXT(demand, link);
        while (i < stored->layer_count && stored->layers[i] != layer)
            i++;
        if (i < stored->layer_count)
            demand_free(demand);
    }
}

void pool_stop(struct pool *pool)
{
    pool->stopped = true;
    pool_flush(pool);
}

/* One that was PARKED is replaced. One that never got so far would fail again, and a request will show why. */
static void on_spare_lost(void *owner)
{
    struct spare *spare = owner;
    struct demand *demand = spare->demand;
    bool wanted = spare->sandbox->parked && monotonic_us() - demand->released_us < SPARE_LIFETIME_MS * 1000ULL;

    refill_in(demand->pool, REFILL_URGENTLY_MS);
    if (wanted)
        sandbox_close(spare_remove(spare));
    else
        demand_free(demand);
}

static void on_spare_refused(void *owner, UNUSED const struct error *error)
{
    on_spare_lost(owner);
}

static void on_spare_expiry(EVENT_ARGUMENTS(context))
{
    on_spare_lost(context);
}

static void on_spare_parked(void *owner)
{
    struct spare *spare = owner;

    timer_start(spare->expiry, SPARE_LIFETIME_MS);
    refill_in(spare->demand->pool, REFILL_AFTER_ANSWER_MS);
}

static const struct sandbox_listener listener = { .parked = on_spare_parked, .refused = on_spare_refused };

static void spare_build(struct demand *demand)
{
    const struct sandbox_source *source = demand->pool->source;
    struct sandbox *sandbox = sandbox_open_spare(source, demand->spec, demand->key_id, !demand->is_behind);

    if (!sandbox)
        return;
    struct spare *spare = must(calloc(1, sizeof *spare));
    *spare = (struct spare){ .demand = demand,
                             .sandbox = sandbox,
                             .expiry = must(evtimer_new(source->base, on_spare_expiry, spare)) };
    sandbox_adopt(sandbox, &listener, spare);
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
    if (pool->spare_count >= pool->settings->warm_sandboxes) {
        if (richest->spare_count <= poorest->spare_count + 1)
            return;
        sandbox_close(spare_remove(TAILQ_FIRST(&richest->spares)));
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

struct sandbox *pool_take(struct pool *pool, const struct sandbox_spec *spec)
{
    if (host_has_changed(pool))
        pool_flush(pool);
    struct demand *demand = find_demand(pool, spec);
    struct spare *spare;

    if (!demand || TAILQ_EMPTY(&demand->spares))
        return NULL;
    /* Two that are built at once can finish in either order. */
    TAILQ_FOREACH(spare, &demand->spares, link)
        if (spare->sandbox->parked)
            break;
    return spare_remove(spare ?: TAILQ_FIRST(&demand->spares));
}

void pool_note_release(struct pool *pool, const struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = sandbox->spec;
    uint32_t places = pool->settings->warm_sandboxes;
    struct demand *demand = find_demand(pool, spec);

    *(sandbox->built_ahead ? &pool->figures.hits : &pool->figures.misses) += 1;
    /* A disk that waited would count against no key, and paths must be matched when their run comes. */
    if (places == 0 || pool->stopped || spec->stored.is_job || spec->stored.disk_bytes > 0 ||
        spec->path_rules_bytes > 0)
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
    memcpy(demand->key_id, sandbox->prepare.key_id, sizeof demand->key_id);
    demand->is_behind = demand->releases++ > 0 && !sandbox->built_ahead;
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
            figures.waiting += spare->sandbox->parked;
    return figures;
}

struct pool *pool_new(const struct sandbox_source *source, const struct settings *settings, int mount_table)
{
    struct pool *pool = must(calloc(1, sizeof *pool));

    pool->source = source;
    pool->settings = settings;
    TAILQ_INIT(&pool->demands);
    pool->refill = must(evtimer_new(source->base, on_refill, pool));
    pool->mount_table = mount_table;
    return pool;
}

void pool_free(struct pool *pool)
{
    pool_flush(pool);
    event_free(pool->refill);
    free(pool);
}
