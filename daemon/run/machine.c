/* A run's states. Whatever is not expected in a state refuses the run or, after release, kills it. */
#include "daemon/admission/spec.h"
#include "daemon/network/proxy.h"
#include "daemon/run/run.h"
#include "daemon/sandbox/pool.h"

#include <inttypes.h>

#define BACKSTOP_MS 3000
#define STOP_GRACE_MS 1000 /* for the supervisor to kill the workload and report */
#define COLLECT_MS 30000
#define FLUSH_MS 10000
#define TIMER_SLACK_MS 10 /* libevent's clock is coarse, and the backstop must never come early */

static void kill_sandbox(struct run *run, enum killer by)
{
    if (run->state == RUN_ACTIVE) {
        run->state = RUN_STOPPING;
        run->stopped_by = by;
    }
    event_del(run->timer);
    box_kill(run->box);
}

static void flush(struct run *run)
{
    run->state = RUN_FLUSHING;
    box_adopt(run->box, NULL, NULL);
    if (output_is_over(run)) {
        run_finish(run);
        return;
    }
    output_resume(run);
    timer_start(run->timer, FLUSH_MS);
}

static void use_sandbox(struct run *run, struct box *box);

/* What went wrong with a sandbox that waited may be its age. The task has not left, so a fresh one gets its turn. */
static void on_error(void *owner, const struct error *error)
{
    struct run *run = owner;

    if (run_is_released(run)) {
        kill_sandbox(run, KILLER_NONE);
        return;
    }
    box_destroy(run->box);
    if (!run->from_pool) {
        run_refuse(run, error);
        return;
    }
    box_discard(run->box);
    run->distrusted = false;
    use_sandbox(run, NULL);
}

static void break_off(struct run *run, const char *finding)
{
    struct error error;

    error_control(&error, CONTROL_NAMESPACES, "%s", finding);
    run->distrusted = run->state != RUN_COLLECTING;
    on_error(run, &error);
}

static void on_ready(struct run *run, const struct ready *ready)
{
    struct error error;

    if (proxy_is_due(run->box)) {
        if (proxy_start(run->box, &run->admitted.request.scope, ready, &error) < 0)
            on_error(run, &error);
        return;
    }
    if (run_release(run, ready, &error) < 0) {
        on_error(run, &error);
        return;
    }
    run->state = RUN_ACTIVE;
    pool_note_release(run->daemon->pool, run->spec, run->built_ahead);
    histogram_add(&run->daemon->counters.launch, run->released_us - run->started_us);
    event_base_update_cache_time(run->daemon->base);
    timer_start(run->timer, run->admitted.limits.of[LIMIT_WALL_MS] + BACKSTOP_MS + TIMER_SLACK_MS);
}

static void on_report_starting(struct run *run, const union report *report)
{
    struct error error;

    if (report->type == MESSAGE_FAILED) {
        error_from_failure(&error, &report->failure);
        on_error(run, &error);
    } else if (report->type == MESSAGE_READY && run->box->parked) {
        on_ready(run, &report->ready);
    } else if (report->type != MESSAGE_PARKED) {
        break_off(run, "the launcher sent a report out of turn");
    }
}

static void on_verdict(struct run *run, const struct verdict *verdict)
{
    run->verdict = *verdict;
    if (!verdict->files_follow) {
        flush(run);
        return;
    }
    run->state = RUN_COLLECTING;
    timer_start(run->timer, COLLECT_MS);
}

static void on_report(void *owner, const union report *report, size_t size)
{
    struct run *run = owner;

    if (run->distrusted)
        return;
    if (run->state == RUN_STARTING)
        on_report_starting(run, report);
    else if (run->state != RUN_COLLECTING && report->type == MESSAGE_VERDICT)
        on_verdict(run, &report->verdict);
    else if (run->state != RUN_COLLECTING || gather_take(&run->gather, &run->admitted.limits, report, size) < 0)
        break_off(run, "the supervisor sent a report out of turn");
    else if (report->type == MESSAGE_DONE)
        flush(run);
}

static void on_gone(void *owner)
{
    struct run *run = owner;

    if (run_is_released(run))
        flush(run);
    else
        break_off(run, "the sandbox died before it was ready");
}

static const struct box_listener listener = { on_report, on_error, on_gone };

void run_on_timer(EVENT_ARGUMENTS(context))
{
    struct run *run = context;
    struct error error;

    if (run->state == RUN_FLUSHING) {
        run_finish(run);
        return;
    }
    if (run_is_released(run)) {
        kill_sandbox(run, KILLER_BACKSTOP);
        return;
    }
    bool by_proxy = proxy_is_starting(run->box);
    const char *control = control_names[by_proxy ? CONTROL_NETWORK : CONTROL_DEADLINE];
    error_set(&error, REASON_ENFORCEMENT_UNAVAILABLE,
              "%s: the %s sent no READY within %" PRIu64
              " ms; look for a stalled mount or an overloaded host, or raise ready_timeout_ms",
              control, by_proxy ? "proxy" : "sandbox", run->daemon->config->settings.ready_timeout_ms);
    error.control = control;
    on_error(run, &error);
}

/* `box` is from the pool, or NULL to have one built. */
static void use_sandbox(struct run *run, struct box *box)
{
    struct daemon *daemon = run->daemon;
    struct error error;

    run->from_pool = box != NULL;
    run->built_ahead = box && box->parked;
    run->box = box ? box : box_launch(daemon, run->spec, &error);
    if (!run->box) {
        run_refuse(run, &error);
        return;
    }
    const struct limits_message limits = { MESSAGE_LIMITS, run->from_pool, run->admitted.limits };
    box_adopt(run->box, &listener, run);
    box_send(run->box, &limits, sizeof limits);
    timer_start(run->timer, daemon->config->settings.ready_timeout_ms);
}

void run_start(struct run *run)
{
    static struct sandbox_spec spec;
    struct daemon *daemon = run->daemon;
    const struct client_key *key = config_find_key(daemon->config, run->admitted.key_id);
    struct error error;

    run->state = RUN_STARTING;
    run->started_us = monotonic_us();
    histogram_add(&daemon->counters.queue_wait, run->started_us - run->admitted_us);
    if (spec_from_scope(&run->admitted.request.scope, &key->grant, &spec, &error) < 0) {
        run_refuse(run, &error);
        return;
    }
    run->spec = spec_copy(&spec);
    use_sandbox(run, pool_take(daemon->pool, run->spec));
}

void run_stop(struct run *run, enum killer by)
{
    const uint32_t stop = MESSAGE_STOP;
    struct error error;

    if (run->state == RUN_ACTIVE) {
        run->state = RUN_STOPPING;
        run->stopped_by = by;
        box_send(run->box, &stop, sizeof stop);
        timer_start(run->timer, STOP_GRACE_MS);
    }
    if (run->state == RUN_COLLECTING && run->stopped_by == KILLER_NONE && by != KILLER_DAEMON) {
        run->stopped_by = by;
        timer_start(run->timer, STOP_GRACE_MS);
    }
    if (run_is_released(run))
        return;
    if (by == KILLER_SHUTDOWN)
        error_set(&error, REASON_SHUTTING_DOWN,
                  "the daemon shut down before the run started; send the request again once it is back");
    else if (by == KILLER_REVOCATION)
        error_set(&error, REASON_REVOKED,
                  "the key or its grant was withdrawn before the run started; ask the operator");
    else
        error_set(&error, REASON_CANCELLED, "the %s cancelled the run before it started", killer_names[by]);
    run_refuse(run, &error);
}
