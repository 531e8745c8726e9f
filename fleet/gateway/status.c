#include "fleet/gateway/status.h"

#include "fleet/gateway/route.h"
#include "fleet/wire/frame.h"

#include <inttypes.h>
#include <stdio.h>

#define RUNS_A_PAGE 10000 /* with MAX_HOSTS hosts, they stay within JSON_MAX_VALUES */
/* As a daemon promises. Claims are kept far longer, and results are kept by the hosts. */
#define REMEMBER_S 45
#define KEEP_S 300

static const struct {
    enum load_figure figure;
    const char *metric, *type, *help;
} shown[] = {
    { LOAD_RUNNING, "host_running", "gauge", "Runs that have a sandbox on the host." },
    { LOAD_MAX_RUNNING, "host_running_limit", "gauge", "The host's setting max_running." },
    { LOAD_QUEUED, "host_queued", "gauge", "Runs that wait in the host's own queue." },
    { LOAD_SESSIONS, "host_sessions", "gauge", "Sessions that are open on the host." },
    { LOAD_MAX_SESSIONS, "host_sessions_limit", "gauge", "The host's setting max_sessions." },
    { LOAD_ENDED, "host_runs_total", "counter", "Released runs that have ended on the host." },
};

/* The weakest, since a run may go to any host. */
static const char *cgroup_of(const struct hosts *hosts)
{
    const char *cgroup = NULL;
    const struct host *host;

    LIST_FOREACH(host, &hosts->all, link)
        if (host_is_up(host) && (!cgroup || strcmp(host->presence.cgroup, cgroup) < 0))
            cgroup = host->presence.cgroup;
    return cgroup ?: "none";
}

static struct json_object *describe(const struct jobs *jobs)
{
    struct json_object *object = must(json_object_new_object());

    put_string(object, "version", SALLYPORT_VERSION);
    put_string(object, "audience", bus_fleet(jobs->bus));
    put_string(object, "fleet", bus_fleet(jobs->bus));
    put_string(object, "cgroup", cgroup_of(jobs->hosts));
    return object;
}

struct json_object *status_hello(const struct jobs *jobs, uint64_t home)
{
    struct json_object *hello = describe(jobs);
    auto_free char *keys = must(calloc(jobs->hosts->count + 1, KEY_PEM_BYTES));
    const struct host *first = hosts_by_address(jobs->hosts, home), *host;

    if (first)
        public_key_to_pem(&first->presence.key, keys);
    char *end = keys + strlen(keys);
    LIST_FOREACH(host, &jobs->hosts->all, link) {
        if (host_is_up(host) && host != first)
            public_key_to_pem(&host->presence.key, end);
        end += strlen(end);
    }
    put_string(hello, "receipt_key", keys);
    put_integer(hello, "protocol", PROTOCOL_VERSION);
    put_integer(hello, "max_message_bytes", MESSAGE_MAX_BYTES);
    put_integer(hello, "remember_s", REMEMBER_S);
    put_integer(hello, "keep_s", KEEP_S);
    put_integer(hello, "peer_pid", 0); /* no client's, since a gateway is a relay that can drop a `starting` */
    return hello;
}

static int by_audience(const void *left, const void *right)
{
    return strcmp(get_string(*(struct json_object *const *)left, "audience"),
                  get_string(*(struct json_object *const *)right, "audience"));
}

static void describe_hosts(struct json_object *list, const struct hosts *hosts)
{
    const struct host *host;

    LIST_FOREACH(host, &hosts->all, link) {
        struct json_object *entry = append_object(list);

        put_string(entry, "audience", host->presence.audience);
        put_string(entry, "state", host_state_names[host->presence.state]);
        put_string(entry, "version", host->presence.version);
        put_integer(entry, "fleet_protocol", host->presence.protocol);
        put_integer(entry, "silent_ms", (int64_t)((monotonic_us() - host->heard_us) / US_A_MS));
        if (!host_is_up(host))
            continue;
        put_string(entry, "key", host->presence.key.id);
        put_string(entry, "cgroup", host->presence.cgroup);
        for (size_t i = 0; i < COUNT(shown); i++)
            put_integer(entry, load_names[shown[i].figure], host->presence.load[shown[i].figure]);
    }
    json_object_array_sort(list, by_audience);
}

static void describe_runs(struct json_object *status, const struct jobs *jobs, uint64_t after)
{
    struct json_object *page = put_array(status, "runs");
    const struct job *job;

    TAILQ_FOREACH(job, &jobs->all, link) {
        if (job->number <= after || (job->summary.action != ACTION_NONE && !action_is_job(job->summary.action)))
            continue;
        if (get_length(page) == RUNS_A_PAGE) {
            put_integer(status, "next", (int64_t)job->number - 1);
            return;
        }
        struct json_object *run = append_object(page);
        put_string(run, "run", job->summary.parts[0].id);
        put_string(run, "key", job->summary.parts[0].key);
        put_string(run, "program", job->summary.program);
        put_string(run, "state", job->is_starting ? "running" : job->state == JOB_SENT ? "starting" : "queued");
        put_integer(run, "age_ms", (int64_t)((monotonic_us() - job->arrived_us) / US_A_MS));
        if (job->state == JOB_SENT)
            put_string(run, "host", job->host_name);
    }
}

static int64_t count_queued(const struct jobs *jobs)
{
    return (int64_t)jobs->queue.queued + hosts_sum(jobs->hosts, LOAD_QUEUED);
}

struct json_object *status_report(const struct jobs *jobs, const struct clients *clients, uint64_t after)
{
    struct json_object *status = describe(jobs);
    auto_free char *server = bus_server(jobs->bus);

    put_integer(status, "pid", getpid());
    put_integer(status, "uptime_ms", (int64_t)((monotonic_us() - jobs->started_us) / US_A_MS));
    put_bool(status, "draining", jobs->is_draining);
    struct json_object *nats = put_object(status, "nats");
    put_string(nats, "server", server);
    put_integer(nats, "fleet_protocol", FLEET_PROTOCOL);
    struct json_object *capacity = put_object(status, "capacity");
    put_integer(capacity, "max_running", hosts_sum(jobs->hosts, LOAD_MAX_RUNNING));
    put_integer(capacity, "max_queued", (int64_t)routing_max_queued(jobs));
    put_integer(status, "running", hosts_sum(jobs->hosts, LOAD_RUNNING));
    put_integer(status, "queued", count_queued(jobs));
    struct json_object *sessions = put_object(status, "sessions");
    put_integer(sessions, "open", hosts_sum(jobs->hosts, LOAD_SESSIONS));
    put_integer(sessions, "max", hosts_sum(jobs->hosts, LOAD_MAX_SESSIONS));
    describe_hosts(put_array(status, "hosts"), jobs->hosts);
    describe_runs(status, jobs, after);
    struct json_object *outcomes = put_object(status, "outcomes"), *refusals = put_object(status, "refusals");
    for (int i = 0; i < OUTCOME_COUNT; i++)
        if (jobs->outcomes[i] > 0)
            put_integer(outcomes, outcome_names[i], (int64_t)jobs->outcomes[i]);
    for (int i = 0; i < REASON_COUNT; i++)
        if (clients->refusals[i] > 0)
            put_integer(refusals, reason_name(i), (int64_t)clients->refusals[i]);
    return status;
}

static void family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP sallyport_%s %s\n# TYPE sallyport_%s %s\n", name, help, name, type);
}

static void single(FILE *out, const char *name, const char *type, int64_t value, const char *help)
{
    family(out, name, type, help);
    fprintf(out, "sallyport_%s %" PRId64 "\n", name, value);
}

/* An audience is printable, but may hold a quote or a backslash. Two hosts may share one, but not a key. */
static void write_host_sample(FILE *out, const char *name, const struct host *host, int64_t value)
{
    fprintf(out, "sallyport_%s{host=\"", name);
    for (const char *at = host->presence.audience; *at; at++)
        fprintf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    fprintf(out, "\",key=\"%.16s\"} %" PRId64 "\n", host->presence.key.id, value);
}

static void write_hosts(FILE *out, const struct hosts *hosts)
{
    int64_t counts[HOST_INCOMPATIBLE + 1] = { 0 };
    const struct host *host;

    LIST_FOREACH(host, &hosts->all, link)
        counts[host->presence.state]++;
    family(out, "fleet_hosts", "gauge", "Hosts, by state.");
    for (size_t i = 0; i < COUNT(counts); i++)
        if (i != HOST_GONE)
            fprintf(out, "sallyport_fleet_hosts{state=\"%s\"} %" PRId64 "\n", host_state_names[i], counts[i]);
    for (size_t i = 0; i < COUNT(shown); i++) {
        family(out, shown[i].metric, shown[i].type, shown[i].help);
        LIST_FOREACH(host, &hosts->all, link)
            if (host_is_up(host))
                write_host_sample(out, shown[i].metric, host, host->presence.load[shown[i].figure]);
    }
}

static void write_counters(FILE *out, const struct jobs *jobs, const struct clients *clients)
{
    family(out, "runs_total", "counter", "Runs through this gateway that have ended, by outcome.");
    for (int i = 0; i < OUTCOME_COUNT; i++)
        fprintf(out, "sallyport_runs_total{outcome=\"%s\"} %" PRIu64 "\n", outcome_names[i], jobs->outcomes[i]);
    family(out, "refusals_total", "counter", "Calls through this gateway that were refused, by reason.");
    for (int i = 0; i < REASON_COUNT; i++)
        fprintf(out, "sallyport_refusals_total{reason=\"%s\"} %" PRIu64 "\n", reason_name(i), clients->refusals[i]);
    single(out, "fleet_image_copies_total", "counter", (int64_t)jobs->copies->done, "Images copied between hosts.");
    single(out, "fleet_image_copy_failures_total", "counter", (int64_t)jobs->copies->failed, "Copies that failed.");
}

struct json_object *status_metrics(const struct jobs *jobs, const struct clients *clients)
{
    struct json_object *metrics = must(json_object_new_object());
    auto_free char *text = NULL, *server = bus_server(jobs->bus);
    size_t size;

    FILE *out = must(open_memstream(&text, &size));
    write_counters(out, jobs, clients);
    single(out, "running", "gauge", hosts_sum(jobs->hosts, LOAD_RUNNING), "Runs that have a sandbox, on all hosts.");
    single(out, "running_limit", "gauge", hosts_sum(jobs->hosts, LOAD_MAX_RUNNING), "The sum of max_running.");
    single(out, "queued", "gauge", count_queued(jobs), "Runs that wait for a place, here or on a host.");
    single(out, "queued_limit", "gauge", (int64_t)routing_max_queued(jobs), "Runs that may wait at this gateway.");
    single(out, "sessions", "gauge", hosts_sum(jobs->hosts, LOAD_SESSIONS), "Sessions that are open, on all hosts.");
    single(out, "connections", "gauge", (int64_t)clients->count, "Open client connections.");
    single(out, "uptime_seconds", "gauge", (int64_t)((monotonic_us() - jobs->started_us) / 1000000),
           "Time since the gateway started.");
    single(out, "fleet_connected", "gauge", server != NULL, "Whether the gateway is connected to NATS.");
    write_hosts(out, jobs->hosts);
    (void)fclose(out);
    put_string(metrics, "text", text);
    return metrics;
}
