/* The daemon's figures in Prometheus text format. No label comes from a client. */
#include "daemon/rpc/status.h"

#include "daemon/run/scheduler.h"
#include "daemon/sandbox/pool.h"

#include <inttypes.h>
#include <stdio.h>

#define US_A_SECOND 1e6

static void family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP sallyport_%s %s\n# TYPE sallyport_%s %s\n", name, help, name, type);
}

static void single(FILE *out, const char *name, const char *type, uint64_t value, const char *help)
{
    family(out, name, type, help);
    fprintf(out, "sallyport_%s %" PRIu64 "\n", name, value);
}

static void histogram(FILE *out, const char *name, const struct histogram *values, const char *help)
{
    family(out, name, "histogram", help);
    for (size_t i = 0; i < COUNT(histogram_bounds_us); i++)
        fprintf(out, "sallyport_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, (double)histogram_bounds_us[i] / US_A_SECOND,
                values->at_most[i]);
    fprintf(out, "sallyport_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, values->count);
    fprintf(out, "sallyport_%s_sum %.6f\nsallyport_%s_count %" PRIu64 "\n", name, (double)values->sum_us / US_A_SECOND,
            name, values->count);
}

static void write_counters(FILE *out, const struct counters *counters)
{
    family(out, "runs_total", "counter", "Released runs that have ended, by outcome.");
    for (int i = 0; i < OUTCOME_COUNT; i++)
        fprintf(out, "sallyport_runs_total{outcome=\"%s\"} %" PRIu64 "\n", outcome_names[i], counters->outcomes[i]);
    family(out, "refusals_total", "counter", "Refused calls, by reason.");
    for (int i = 0; i < REASON_COUNT; i++)
        fprintf(out, "sallyport_refusals_total{reason=\"%s\"} %" PRIu64 "\n", reason_name(i), counters->refusals[i]);
    histogram(out, "launch_seconds", &counters->launch, "From leaving the queue to the release of the task.");
    histogram(out, "queue_wait_seconds", &counters->queue_wait, "From arrival to leaving the queue.");
    single(out, "reload_failed", "gauge", counters->reload_failed, "Whether the last reload found a mistake.");
}

static void write_gauges(FILE *out, const struct daemon *daemon)
{
    const struct settings *settings = &daemon->config->settings;
    const struct connections *connections = daemon->connections;

    single(out, "running", "gauge", daemon->scheduler->running, "Runs that have a sandbox.");
    single(out, "running_limit", "gauge", settings->max_running, "The setting max_running.");
    single(out, "queued", "gauge", daemon->scheduler->queued, "Runs that wait for a place.");
    single(out, "queued_limit", "gauge", settings->max_queued, "The setting max_queued.");
    single(out, "connections", "gauge", connections->count, "Open client connections.");
    single(out, "buffered_bytes", "gauge",
           connections->input_bytes + connections->output_bytes + daemon->scheduler->waiting_bytes,
           "Memory for unfinished lines, queued requests and unread answers.");
    single(out, "uptime_seconds", "gauge", (monotonic_us() - daemon->started_us) / 1000000,
           "Time since the daemon started.");
}

static void write_pool(FILE *out, struct pool_figures pool)
{
    single(out, "pool_waiting", "gauge", pool.waiting, "Sandboxes that were built ahead and wait for a run.");
    single(out, "pool_hits_total", "counter", pool.hits, "Runs released into a sandbox that was built ahead.");
    single(out, "pool_misses_total", "counter", pool.misses, "Runs that waited for their sandbox to be built.");
}

struct json_object *status_metrics(const struct daemon *daemon)
{
    struct json_object *metrics = must(json_object_new_object());
    auto_free char *text = NULL;
    size_t size;

    FILE *out = must(open_memstream(&text, &size));
    write_counters(out, &daemon->counters);
    write_gauges(out, daemon);
    write_pool(out, pool_figures(daemon->pool));
    (void)fclose(out);
    put_string(metrics, "text", text);
    return metrics;
}
