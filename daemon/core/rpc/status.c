#include "daemon/core/rpc/status.h"

#include "daemon/config/cores.h"
#include "daemon/core/rpc/keys.h"

#define RUNS_A_PAGE 18000 /* each is ten values at most, and a message holds JSON_MAX_VALUES */

static struct json_object *describe(const struct server *server)
{
    struct json_object *object = must(json_object_new_object());

    put_string(object, "version", SALLYPORT_VERSION);
    put_string(object, "audience", state_audience(server->state, server->settings));
    if (*server->settings->fleet)
        put_string(object, "fleet", server->settings->fleet);
    put_string(object, "cgroup", usage_cgroup_kind(server->runs->source->cgroups));
    const char *cpu_trouble = usage_cpu_trouble(server->runs->source->cgroups);
    if (cpu_trouble)
        put_string(object, "cpu_not_shared", cpu_trouble);
    return object;
}

/* What a fleet needs to place work. Its agent is no operator, and cannot ask for the status. */
static void describe_load(struct json_object *load, const struct server *server)
{
    const struct runs *runs = server->runs;
    uint64_t ended = 0;

    for (int i = 0; i < OUTCOME_COUNT; i++)
        ended += runs->outcomes[i];
    put_integer(load, "max_running", server->settings->max_running);
    put_integer(load, "places", scheduler_places(server->settings));
    put_integer(load, "max_queued", server->settings->max_queued);
    put_integer(load, "max_sessions", server->settings->max_sessions);
    put_integer(load, "running", runs->scheduler->running);
    put_integer(load, "queued", runs->scheduler->queued);
    put_integer(load, "sessions", runs->sessions->open_count);
    put_integer(load, "ended", (int64_t)ended);
    put_integer(load, "image_changes", (int64_t)runs->catalog->changes);
    put_bool(load, "draining", runs->admission.draining);
}

struct json_object *status_hello(const struct connection *connection)
{
    const struct server *server = server_of(connection);
    struct json_object *hello = describe(server);
    char pem[KEY_PEM_BYTES];

    public_key_to_pem(&server->state->receipt_key.public, pem);
    put_string(hello, "receipt_key", pem);
    put_integer(hello, "protocol", PROTOCOL_VERSION);
    put_integer(hello, "max_message_bytes", MESSAGE_MAX_BYTES);
    put_integer(hello, "remember_s", REPLAY_REMEMBER_S);
    put_integer(hello, "keep_s", KEPT_S);
    put_integer(hello, "cpus", CPU_COUNT(pinnable_cores()));
    put_integer(hello, "peer_pid", connection->peer.pid);
    if (*server->settings->fleet) {
        describe_load(put_object(hello, "load"), server);
        put_bool(hello, "fleet_agent", is_fleet_agent(connection));
    }
    return hello;
}

static void describe_run(struct json_object *object, const struct run *run, uint64_t now_us)
{
    const struct admitted *admitted = &run->command.admitted;
    bool released = state_is_released(run->command.state);
    uint64_t memory_bytes = released ? sandbox_usage(run->sandbox, FIGURE_MEMORY_BYTES) : 0;
    uint64_t cpu_us = released ? sandbox_usage(run->sandbox, FIGURE_CPU_US) : 0;

    put_string(object, "run", admitted->id);
    put_string(object, "key", admitted->principal.key_id);
    put_string(object, "key_name", admitted->principal.key_name);
    if (run->member.session)
        put_string(object, "session", run->member.session->opening.id);
    put_string(object, "program", run->program);
    put_string(object, "state", state_name(run->command.state));
    put_integer(object, "age_ms", (int64_t)((now_us - run->admitted_us) / 1000));
    put_integer(object, "memory_bytes", (int64_t)memory_bytes);
    put_integer(object, "cpu_us", (int64_t)cpu_us);
}

static void describe_runs(struct json_object *status, const struct runs *runs, uint64_t after, uint64_t now_us)
{
    struct json_object *page = put_array(status, "runs");
    const struct run *run;

    TAILQ_FOREACH(run, &runs->all, link) {
        if (run->number <= after)
            continue;
        if (get_length(page) == RUNS_A_PAGE) {
            put_integer(status, "next", (int64_t)run->number - 1);
            return;
        }
        describe_run(append_object(page), run, now_us);
    }
}

static void describe_memory(struct json_object *status, const struct runs *runs)
{
    uint64_t bound = usage_memory_bound(runs->source->cgroups);

    if (bound == 0)
        return;
    struct json_object *memory = put_object(status, "memory");
    put_integer(memory, "held_bytes", (int64_t)usage_memory_held(runs->source->cgroups));
    put_integer(memory, "max_bytes", (int64_t)bound);
    put_integer(memory, "overloads", (int64_t)runs->scheduler->overloads);
}

static void describe_sessions(struct json_object *status, const struct server *server)
{
    const struct sessions *set = server->runs->sessions;
    struct json_object *sessions = put_object(status, "sessions");

    put_integer(sessions, "open", set->open_count);
    put_integer(sessions, "paused", set->paused_count);
    put_integer(sessions, "max", server->settings->max_sessions);
}

struct json_object *status_report(const struct server *server, uint64_t after)
{
    const struct settings *settings = server->settings;
    struct json_object *status = describe(server);
    uint64_t now_us = monotonic_us();

    put_integer(status, "pid", server->pid);
    put_integer(status, "uptime_ms", (int64_t)((now_us - server->started_us) / 1000));
    put_bool(status, "draining", server->runs->admission.draining);
    keys_describe_config(status, server);
    struct json_object *capacity = put_object(status, "capacity");
    put_integer(capacity, "max_running", settings->max_running);
    put_integer(capacity, "max_queued", settings->max_queued);
    put_integer(capacity, "warm_sandboxes", settings->warm_sandboxes);
    put_integer(status, "running", server->runs->scheduler->running);
    put_integer(status, "queued", server->runs->scheduler->queued);
    describe_memory(status, server->runs);
    describe_sessions(status, server);
    struct json_object *results = put_object(status, "results");
    put_integer(results, "unread_bytes", (int64_t)server->connections->budget->run_output_bytes);
    put_integer(results, "kept_bytes", (int64_t)server->outboxes.kept.bytes);
    put_integer(results, "undelivered", (int64_t)server->outboxes.kept.undelivered_count);
    struct pool_figures figures = pool_figures(server->runs->pool);
    struct json_object *pool = put_object(status, "pool");
    put_integer(pool, "waiting", figures.waiting);
    put_integer(pool, "hits", (int64_t)figures.hits);
    put_integer(pool, "misses", (int64_t)figures.misses);
    uint64_t percent = figures.hits * 100 / MAX(figures.hits + figures.misses, 1);
    put_integer(pool, "hit_percent", (int64_t)percent);

    describe_runs(status, server->runs, after, now_us);
    struct json_object *outcomes = put_object(status, "outcomes");
    for (int i = 0; i < OUTCOME_COUNT; i++)
        if (server->runs->outcomes[i] > 0)
            put_integer(outcomes, outcome_names[i], (int64_t)server->runs->outcomes[i]);
    struct json_object *refusals = put_object(status, "refusals");
    for (int i = 0; i < REASON_COUNT; i++)
        if (server->connections->refusals[i] > 0)
            put_integer(refusals, reason_name(i), (int64_t)server->connections->refusals[i]);
    return status;
}
