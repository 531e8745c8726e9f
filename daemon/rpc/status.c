#include "daemon/rpc/status.h"

#include "daemon/run/run.h"
#include "daemon/run/scheduler.h"
#include "daemon/sandbox/pool.h"

static struct json_object *describe(const struct daemon *daemon)
{
    struct json_object *object = must(json_object_new_object());

    put_string(object, "version", SALLYPORT_VERSION);
    put_string(object, "audience", daemon_audience(daemon));
    put_string(object, "cgroup", cgroup_home_kind(&daemon->host.cgroups));
    return object;
}

struct json_object *status_hello(const struct daemon *daemon)
{
    struct json_object *hello = describe(daemon);
    char pem[KEY_PEM_BYTES];

    public_key_to_pem(&daemon->receipt_key.public, pem);
    put_string(hello, "receipt_key", pem);
    put_integer(hello, "protocol", PROTOCOL_VERSION);
    put_integer(hello, "max_message_bytes", MESSAGE_MAX_BYTES);
    return hello;
}

static void describe_run(struct json_object *object, const struct run *run, uint64_t now_us)
{
    static const char *const states[] = {
        [RUN_QUEUED] = "queued",     [RUN_STARTING] = "starting",   [RUN_ACTIVE] = "running",
        [RUN_STOPPING] = "stopping", [RUN_COLLECTING] = "stopping", [RUN_FLUSHING] = "stopping",
    };
    uint64_t memory_bytes = 0;
    uint64_t cpu_us = 0;

    if (run_is_released(run)) {
        box_figure(run->box, FIGURE_MEMORY_BYTES, &memory_bytes);
        box_figure(run->box, FIGURE_CPU_US, &cpu_us);
    }
    put_string(object, "run", run->admitted.id);
    put_string(object, "key", run->admitted.key_id);
    put_string(object, "key_name", run->admitted.key_name);
    put_string(object, "program", run->program);
    put_string(object, "state", states[run->state]);
    put_integer(object, "age_ms", (int64_t)((now_us - run->admitted_us) / 1000));
    put_integer(object, "memory_bytes", (int64_t)memory_bytes);
    put_integer(object, "cpu_us", (int64_t)cpu_us);
}

struct json_object *status_report(const struct daemon *daemon)
{
    const struct settings *settings = &daemon->config->settings;
    struct json_object *status = describe(daemon);
    uint64_t now_us = monotonic_us();
    const struct run *run;

    put_integer(status, "pid", getpid());
    put_integer(status, "uptime_ms", (int64_t)((now_us - daemon->started_us) / 1000));
    put_bool(status, "draining", daemon->draining);
    struct json_object *capacity = put_object(status, "capacity");
    put_integer(capacity, "max_running", settings->max_running);
    put_integer(capacity, "max_queued", settings->max_queued);
    put_integer(capacity, "warm_sandboxes", settings->warm_sandboxes);
    put_integer(status, "running", daemon->scheduler->running);
    put_integer(status, "queued", daemon->scheduler->queued);
    struct pool_figures figures = pool_figures(daemon->pool);
    struct json_object *pool = put_object(status, "pool");
    put_integer(pool, "waiting", figures.waiting);
    put_integer(pool, "hits", (int64_t)figures.hits);
    put_integer(pool, "misses", (int64_t)figures.misses);
    uint64_t percent = figures.hits * 100 / MAX(figures.hits + figures.misses, 1);
    put_integer(pool, "hit_percent", (int64_t)percent);

    struct json_object *runs = put_array(status, "runs");
    TAILQ_FOREACH(run, &daemon->runs, link)
        describe_run(append_object(runs), run, now_us);
    struct json_object *outcomes = put_object(status, "outcomes");
    for (int i = 0; i < OUTCOME_COUNT; i++)
        if (daemon->counters.outcomes[i] > 0)
            put_integer(outcomes, outcome_names[i], (int64_t)daemon->counters.outcomes[i]);
    struct json_object *refusals = put_object(status, "refusals");
    for (int i = 0; i < REASON_COUNT; i++)
        if (daemon->counters.refusals[i] > 0)
            put_integer(refusals, reason_name(i), (int64_t)daemon->counters.refusals[i]);
    return status;
}
