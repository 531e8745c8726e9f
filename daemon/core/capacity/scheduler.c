#include "daemon/core/capacity/scheduler.h"

#define RECOVERY_MS 30000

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
    TAILQ_INSERT_TAIL(&scheduler->shares, share, link);
    return share;
}

static void send_to_back(struct scheduler *scheduler, struct share *share)
{
    TAILQ_REMOVE(&scheduler->shares, share, link);
    TAILQ_INSERT_TAIL(&scheduler->shares, share, link);
}

static void charge(struct scheduler *scheduler, struct job *job, uint64_t bytes)
{
    job->waiting_bytes += bytes;
    job->share->waiting_bytes += bytes;
    scheduler->waiting_bytes += bytes;
}

static void dequeue(struct scheduler *scheduler, struct job *job)
{
    TAILQ_REMOVE(&job->share->queue, job, link);
    job->share->queued--;
    job->share->queued_in_sessions -= job->in_session;
    job->share->waiting_bytes -= job->waiting_bytes;
    scheduler->queued--;
    scheduler->waiting_bytes -= job->waiting_bytes;
}

/* How many more of its jobs the key itself may have running. */
static uint32_t room_of(const struct scheduler *scheduler, const struct share *share)
{
    const struct client_key *key = config_find_key(scheduler->config, share->key_id);

    if (!key)
        return 0;
    uint32_t most = MIN(key->grant.max_running ?: UINT32_MAX, share->places ?: UINT32_MAX);
    return most - MIN(most, share->running);
}

static uint32_t cpus_of(const struct job *job)
{
    return job->cpus + (job->partner ? job->partner->cpus : 0);
}

/* How many more the key's grant lets it hold now. */
static uint32_t cpus_left_to(const struct scheduler *scheduler, const char *key_id)
{
    uint32_t most = config_find_key(scheduler->config, key_id)->grant.max_cpus;

    return most - MIN(most, cpus_count(&scheduler->holds, key_id).of_key);
}

/* The most that the key could have once all runs had ended. A job that needs more waits for a session. */
static uint32_t cpus_in_reach(const struct scheduler *scheduler, const char *key_id)
{
    uint32_t most = config_find_key(scheduler->config, key_id)->grant.max_cpus;
    struct cpu_counts counts = cpus_count(&scheduler->holds, key_id);

    return MIN(counts.free_of_sessions, most - MIN(most, counts.of_keys_sessions));
}

static struct job *oldest_ready(const struct scheduler *scheduler, const struct share *share, bool may_pin,
                                bool may_build)
{
    struct job *job;

    if ((may_build ? share->queued : share->queued_in_sessions) == 0 || room_of(scheduler, share) == 0)
        return NULL;
    uint32_t cpus = may_pin ? cpus_in_reach(scheduler, share->key_id) : 0;
    TAILQ_FOREACH(job, &share->queue, link)
        if ((may_build || job->in_session) && !job->follows && cpus_of(job) <= cpus &&
            scheduler->handlers->may_start(job->owner))
            break;
    /* A pair keeps the key's later jobs from the one place that is free. */
    return job && job->partner && share->running > 0 && room_of(scheduler, share) < 2 ? NULL : job;
}

static struct job *next_of(const struct scheduler *scheduler, const struct share *share)
{
    return oldest_ready(scheduler, share, true, true);
}

/* Whether a later job would leave a pinned one of its key the places that it needs when its processors come. */
static bool may_pass(const struct scheduler *scheduler, const struct job *later, const struct job *pinned)
{
    uint32_t places = (later->partner ? 2U : 1U) + (pinned->partner ? 2U : 1U);

    return places <= room_of(scheduler, pinned->share) &&
           (!pinned->partner || scheduler->running + places <= scheduler->config->settings.max_running);
}

static struct job *first_startable(const struct scheduler *scheduler, const struct share *share, bool may_pin)
{
    /* Sandboxes are built in the daemon's own cgroup, where many of one key's would slow another's one. */
    bool may_build = share->building < scheduler->max_building;
    struct job *next = next_of(scheduler, share);

    if (!next || cpus_of(next) == 0)
        return next && !may_build ? oldest_ready(scheduler, share, false, false) : next;
    if (may_build && may_pin && cpus_of(next) <= cpus_left_to(scheduler, share->key_id))
        return next;
    struct job *later = oldest_ready(scheduler, share, false, may_build);
    return later && may_pass(scheduler, later, next) ? later : NULL;
}

/* The key's job in the line for processors. One that its own grant holds back is not, and so holds up no other key. */
static struct job *in_line(const struct scheduler *scheduler, const struct share *share)
{
    struct job *job = next_of(scheduler, share);

    return job && cpus_of(job) > 0 && cpus_of(job) <= cpus_left_to(scheduler, share->key_id) ? job : NULL;
}

/* Sessions do not count, or a key that has one could be passed for all of its life. */
static uint32_t cpus_of_runs(const struct scheduler *scheduler, const struct share *share)
{
    struct cpu_counts counts = cpus_count(&scheduler->holds, share->key_id);

    return counts.of_key - counts.of_keys_sessions;
}

/* A key goes to the end of the line each time, so that a long queue of its own gains it nothing. */
static uint64_t in_line_since(const struct job *job)
{
    return MAX(job->arrived, job->share->last_pinned);
}

/* That of the key whose runs hold the fewest, and of those the one that has waited longest. `best` is in line. */
static struct job *first_in_line(const struct scheduler *scheduler, struct job *best)
{
    const struct share *share;

    TAILQ_FOREACH(share, &scheduler->shares, link) {
        struct job *job = in_line(scheduler, share);
        if (!job)
            continue;
        uint32_t held = cpus_of_runs(scheduler, share), fewest = cpus_of_runs(scheduler, best->share);
        if (held < fewest || (held == fewest && in_line_since(job) < in_line_since(best)))
            best = job;
    }
    return best;
}

uint32_t scheduler_places(const struct settings *settings)
{
    uint32_t places = settings->max_running + settings->max_running / 2;
    bool has_ids = settings->uid_count >= 2 * places + settings->warm_sandboxes; /* a proxy takes one too */

    return has_ids && !settings->max_running_is_set ? places : settings->max_running;
}

/*
 * A key with nothing running is not held up by what other keys have taken. It may go beyond the default number of
 * places, and it waits for unread answers only if some are its own.
 */
static struct job *choose(const struct scheduler *scheduler, bool may_pin)
{
    const struct settings *settings = &scheduler->config->settings;
    bool short_of_memory = budget_output_is_spent(scheduler->budget);
    bool only_idle_keys = short_of_memory || scheduler->running >= settings->max_running;
    const struct share *share;
    struct job *best = NULL;

    if (scheduler->running >= scheduler_places(settings))
        return NULL;
    TAILQ_FOREACH(share, &scheduler->shares, link) {
        if ((only_idle_keys && share->running > 0) || (best && share->running >= best->share->running))
            continue;
        struct job *job = first_startable(scheduler, share, may_pin);
        if (job && !(short_of_memory && scheduler->handlers->key_is_behind(job->owner)))
            best = job;
    }
    return best;
}

static void give_place(struct scheduler *scheduler, struct job *job)
{
    dequeue(scheduler, job);
    job->running = true;
    job->building = !job->in_session;
    job->partner = NULL;
    job->share->building += job->building;
    job->share->running++;
    scheduler->running++;
    cpus_take(&scheduler->holds, &job->hold, job->share->key_id, job->cpus);
    if (job->cpus > 0)
        job->share->last_pinned = ++scheduler->ticks;
}

static bool has_two_places(const struct scheduler *scheduler, const struct share *share)
{
    const struct settings *settings = &scheduler->config->settings;

    return scheduler->running == 0 ||
           scheduler->running + 2 <= (share->running > 0 ? settings->max_running : scheduler_places(settings));
}

static bool has_cpus(const struct scheduler *scheduler, const struct job *job)
{
    return cpus_of(job) <= cpus_count(&scheduler->holds, job->share->key_id).free;
}

/* A place that a pinned job has won goes to the first in line for processors. Returns NULL if they must be waited for.
 */
static struct job *choose_pinned(const struct scheduler *scheduler, struct job *winner)
{
    struct job *first = first_in_line(scheduler, winner);

    if (!has_cpus(scheduler, first))
        return NULL;
    /* To keep places from others, a pair has to win them itself. */
    if (first->partner && !has_two_places(scheduler, first->share))
        return has_cpus(scheduler, winner) ? winner : NULL;
    return first;
}

/* A job whose turn has come keeps what it waits for from later ones, or smaller jobs could pass it for ever. */
static void start_what_fits(struct scheduler *scheduler)
{
    bool may_pin = true;

    for (struct job *job; (job = choose(scheduler, may_pin));) {
        if (cpus_of(job) > 0 && !(job = choose_pinned(scheduler, job))) {
            may_pin = false;
            continue;
        }
        if (job->partner && !has_two_places(scheduler, job->share))
            return;
        if (job->partner)
            give_place(scheduler, job->partner);
        give_place(scheduler, job);
        send_to_back(scheduler, job->share);
        scheduler->handlers->start(job->owner);
    }
}

/* A session would not give them back in time, so it gets none that a job is waiting for. */
static uint32_t cpus_for_session(const struct scheduler *scheduler, const char *key_id)
{
    uint32_t free = cpus_count(&scheduler->holds, key_id).free, allowed = cpus_left_to(scheduler, key_id);
    const struct share *own = find_share(scheduler, key_id), *share;

    TAILQ_FOREACH(share, &scheduler->shares, link) {
        const struct job *job = share == own ? next_of(scheduler, share) : in_line(scheduler, share);
        uint32_t awaited = job ? cpus_of(job) : 0;

        free -= MIN(free, awaited);
        allowed -= share == own ? MIN(allowed, awaited) : 0;
    }
    return MIN(free, allowed);
}

int scheduler_take_cpus(struct scheduler *scheduler, struct cpu_hold *hold, const char *key_id, uint32_t count,
                        struct error *error)
{
    uint32_t free = count > 0 ? cpus_for_session(scheduler, key_id) : 0;

    if (count > free)
        return error_set(error, REASON_BUSY,
                         "scope.cpus: %u are asked for, and %u are free for this key; close a pinned session, or try "
                         "again when pinned runs have ended",
                         count, free);
    hold->is_lasting = true;
    cpus_take(&scheduler->holds, hold, key_id, count);
    scheduler_wake(scheduler);
    return 0;
}

void scheduler_give_back_cpus(struct scheduler *scheduler, struct cpu_hold *hold)
{
    cpus_give_back(hold);
    scheduler_wake(scheduler);
}

/* Over a bound, the newest request of the key that takes the most gives way, so a flood crowds out only itself. */
static void refuse_newest_of_largest(struct scheduler *scheduler, const char *arriving_key, bool by_bytes,
                                     const struct error *error)
{
    struct share *largest = find_share(scheduler, arriving_key);
    struct share *share;

    TAILQ_FOREACH(share, &scheduler->shares, link)
        if (!largest || (by_bytes ? share->waiting_bytes > largest->waiting_bytes : share->queued > largest->queued))
            largest = share;
    if (largest)
        scheduler->handlers->refuse(TAILQ_LAST(&largest->queue, job_queue)->owner, error);
}

static int refuse_for_memory(struct error *error)
{
    return error_set(
        error, REASON_BUSY,
        "waiting requests fill the daemon's memory for them; send this again shortly, or raise max_buffered_bytes");
}

/* Jobs that have a free place, and wait only for their key's earlier sandboxes. They do not fill the queue. */
static uint32_t count_awaiting_builds(const struct scheduler *scheduler)
{
    uint32_t max_running = scheduler->config->settings.max_running;
    const struct share *share;
    uint32_t count = 0;

    TAILQ_FOREACH(share, &scheduler->shares, link)
        if (share->building >= scheduler->max_building)
            count += MIN(share->queued - share->queued_in_sessions, room_of(scheduler, share));
    return MIN(count, max_running - MIN(max_running, scheduler->running));
}

static void trim_queue(struct scheduler *scheduler, const char *arriving_key)
{
    uint32_t max_queued = scheduler->config->settings.max_queued;
    struct error error;

    if (scheduler->queued > max_queued && scheduler->queued - count_awaiting_builds(scheduler) > max_queued) {
        error_set(
            &error, REASON_BUSY,
            "%u runs are running and the queue of %u is full; send the request again shortly, or raise max_queued",
            scheduler->running, max_queued);
        refuse_newest_of_largest(scheduler, arriving_key, false, &error);
    }
    while (scheduler->waiting_bytes > budget_queue_bytes(scheduler->budget)) {
        refuse_for_memory(&error);
        refuse_newest_of_largest(scheduler, arriving_key, true, &error);
    }
}

void scheduler_add(struct scheduler *scheduler, struct job *job, const char *key_id, uint64_t bytes)
{
    char arriving_key[SHA256_HEX_BYTES]; /* the job, and `key_id` with it, may be gone once it has been started */

    memcpy(arriving_key, key_id, sizeof arriving_key);
    job->share = share_of(scheduler, arriving_key);
    job->arrived = ++scheduler->ticks;
    TAILQ_INSERT_TAIL(&job->share->queue, job, link);
    job->share->queued++;
    job->share->queued_in_sessions += job->in_session;
    scheduler->queued++;
    charge(scheduler, job, bytes);
    if (job->follows)
        return;
    start_what_fits(scheduler);
    trim_queue(scheduler, arriving_key);
}

int scheduler_charge(struct scheduler *scheduler, struct job *job, uint64_t bytes, struct error *error)
{
    if (job->running)
        return 0;
    if (scheduler->waiting_bytes + bytes > budget_queue_bytes(scheduler->budget))
        return refuse_for_memory(error);
    charge(scheduler, job, bytes);
    return 0;
}

void scheduler_remove(struct scheduler *scheduler, struct job *job)
{
    struct share *share = job->share;

    if (job->partner)
        job->partner->partner = NULL;
    cpus_give_back(&job->hold);
    if (job->running) {
        share->building -= job->building;
        share->running--;
        scheduler->running--;
        send_to_back(scheduler, share);
    } else {
        dequeue(scheduler, job);
    }
    if (share->running == 0 && share->queued == 0) {
        TAILQ_REMOVE(&scheduler->shares, share, link);
        free(share);
    }
    scheduler_wake(scheduler);
}

void scheduler_note_release(struct scheduler *scheduler, struct job *job)
{
    job->share->building -= job->building;
    job->building = false;
    scheduler_wake(scheduler);
}

void scheduler_note_overload(struct scheduler *scheduler, const struct job *job)
{
    scheduler->overloads++;
    job->share->places = MAX(job->share->running - 1, 1);
    if (!evtimer_pending(scheduler->recovery, NULL))
        timer_start(scheduler->recovery, RECOVERY_MS);
}

static void on_recovery(EVENT_ARGUMENTS(context))
{
    struct scheduler *scheduler = context;
    struct share *share;

    TAILQ_FOREACH(share, &scheduler->shares, link) {
        if (share->places > 0 && ++share->places >= scheduler->config->settings.max_running)
            share->places = 0;
        if (share->places > 0)
            timer_start(scheduler->recovery, RECOVERY_MS);
    }
    scheduler_wake(scheduler);
}

bool scheduler_has_key(const struct scheduler *scheduler, const char *key_id)
{
    return find_share(scheduler, key_id) != NULL;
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

struct scheduler *scheduler_new(struct event_base *base, const struct config *config, const struct budget *budget,
                                const struct job_handlers *handlers, uint32_t max_building)
{
    struct scheduler *scheduler = must(calloc(1, sizeof *scheduler));

    *scheduler = (struct scheduler){ config, budget, handlers, max_building };
    TAILQ_INIT(&scheduler->shares);
    LIST_INIT(&scheduler->holds);
    scheduler->wake = must(evtimer_new(base, on_wake, scheduler));
    scheduler->recovery = must(evtimer_new(base, on_recovery, scheduler));
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    event_free(scheduler->wake);
    event_free(scheduler->recovery);
    free(scheduler);
}
