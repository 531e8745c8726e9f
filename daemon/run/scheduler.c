#include "daemon/run/scheduler.h"

#include "daemon/rpc/budget.h"

static struct share *find_share(const struct scheduler *scheduler, const char *key_id)
{
    struct share *share;

    TAILQ_FOREACH(share, &scheduler->shares, link)
        if (strcmp(share->key_id, key_id) == 0)
            break;
    return share;
}

static struct share *share_of(struct scheduler *scheduler, const char *key_id)
{
    struct share *share = find_share(scheduler, key_id);

    if (share)
        return share;
    share = must(calloc(1, sizeof *share));
    memcpy(share->key_id, key_id, sizeof share->key_id);
    TAILQ_INIT(&share->queue);
    TAILQ_INSERT_HEAD(&scheduler->shares, share, link);
    return share;
}

static void charge(struct run *run, uint64_t bytes)
{
    run->waiting_bytes += bytes;
    run->share->waiting_bytes += bytes;
    run->daemon->scheduler->waiting_bytes += bytes;
}

static void dequeue(struct run *run)
{
    struct scheduler *scheduler = run->daemon->scheduler;

    TAILQ_REMOVE(&run->share->queue, run, queue_link);
    run->share->queued--;
    run->share->waiting_bytes -= run->waiting_bytes;
    scheduler->queued--;
    scheduler->waiting_bytes -= run->waiting_bytes;
}

/* A client that is not reading its answers gets no more runs until it does. */
static struct run *first_startable(const struct daemon *daemon, const struct share *share)
{
    const struct client_key *key = config_find_key(daemon->config, share->key_id);
    struct run *run;

    if (!key || (key->grant.max_running > 0 && share->running >= key->grant.max_running))
        return NULL;
    TAILQ_FOREACH(run, &share->queue, queue_link)
        if (!run->connection->closing && !connection_is_congested(run->connection))
            return run;
    return NULL;
}

static struct run *choose(const struct scheduler *scheduler)
{
    const struct daemon *daemon = scheduler->daemon;
    const struct share *share;
    struct run *best = NULL;

    if (daemon->draining || scheduler->running >= daemon->config->settings.max_running ||
        budget_output_is_spent(daemon->connections))
        return NULL;
    TAILQ_FOREACH(share, &scheduler->shares, link) {
        struct run *run = !best || share->running < best->share->running ? first_startable(daemon, share) : NULL;
        best = run ? run : best;
    }
    return best;
}

static void start_what_fits(struct scheduler *scheduler)
{
    for (struct run *run; (run = choose(scheduler));) {
        dequeue(run);
        run->share->running++;
        scheduler->running++;
        TAILQ_REMOVE(&scheduler->shares, run->share, link);
        TAILQ_INSERT_TAIL(&scheduler->shares, run->share, link);
        run_start(run);
    }
}

/* Over a bound, the newest request of the key that takes the most gives way, so a flood crowds out only itself. */
static struct run *newest_of_largest(const struct scheduler *scheduler, struct share *arriving, bool by_bytes)
{
    struct share *largest = arriving;
    struct share *share;

    TAILQ_FOREACH(share, &scheduler->shares, link)
        if (!largest || (by_bytes ? share->waiting_bytes > largest->waiting_bytes : share->queued > largest->queued))
            largest = share;
    return largest ? TAILQ_LAST(&largest->queue, run_queue) : NULL;
}

static int refuse_for_memory(struct error *error)
{
    return error_set(
        error, REASON_BUSY,
        "waiting requests fill the daemon's memory for them; send this again shortly, or raise max_buffered_bytes");
}

static void trim_queue(struct scheduler *scheduler, const char *arriving_key)
{
    uint32_t max_queued = scheduler->daemon->config->settings.max_queued;
    struct error error;

    if (scheduler->queued > max_queued) {
        error_set(
            &error, REASON_BUSY,
            "%u runs are running and the queue of %u is full; send the request again shortly, or raise max_queued",
            scheduler->running, max_queued);
        run_refuse(newest_of_largest(scheduler, find_share(scheduler, arriving_key), false), &error);
    }
    while (scheduler->waiting_bytes > budget_queue_bytes(scheduler->daemon)) {
        refuse_for_memory(&error);
        run_refuse(newest_of_largest(scheduler, find_share(scheduler, arriving_key), true), &error);
    }
}

void scheduler_add(struct run *run)
{
    struct scheduler *scheduler = run->daemon->scheduler;
    char key_id[SHA256_HEX_BYTES];

    memcpy(key_id, run->admitted.key_id, sizeof key_id);
    run->share = share_of(scheduler, key_id);
    TAILQ_INSERT_TAIL(&run->share->queue, run, queue_link);
    run->share->queued++;
    scheduler->queued++;
    /* Parsed, each argument, variable and file costs far more than its text. */
    const struct task *task = &run->admitted.request.task;
    charge(run, run->admitted.payload_bytes + (task->arg_count + task->variable_count) * 128 + task->file_count * KIB);
    start_what_fits(scheduler);
    trim_queue(scheduler, key_id);
}

int scheduler_charge(struct run *run, uint64_t bytes, struct error *error)
{
    if (run->daemon->scheduler->waiting_bytes + bytes > budget_queue_bytes(run->daemon))
        return refuse_for_memory(error);
    charge(run, bytes);
    return 0;
}

void scheduler_remove(struct run *run)
{
    struct scheduler *scheduler = run->daemon->scheduler;
    struct share *share = run->share;

    if (run->state == RUN_QUEUED) {
        dequeue(run);
    } else {
        share->running--;
        scheduler->running--;
    }
    if (share->running == 0 && share->queued == 0) {
        TAILQ_REMOVE(&scheduler->shares, share, link);
        free(share);
    }
    scheduler_wake(scheduler);
}

static void on_wake(EVENT_ARGUMENTS(context))
{
    start_what_fits(context);
}

void scheduler_wake(struct scheduler *scheduler)
{
    if (scheduler->queued > 0)
        event_active(scheduler->wake, EV_TIMEOUT, 0);
}

struct scheduler *scheduler_new(struct daemon *daemon)
{
    struct scheduler *scheduler = must(calloc(1, sizeof *scheduler));

    scheduler->daemon = daemon;
    TAILQ_INIT(&scheduler->shares);
    scheduler->wake = must(evtimer_new(daemon->base, on_wake, scheduler));
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    event_free(scheduler->wake);
    free(scheduler);
}
