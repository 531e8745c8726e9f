#include "daemon/core/core.h"

#include "daemon/common/log.h"
#include "daemon/config/cores.h"
#include "daemon/config/snapshot.h"
#include "daemon/core/audit/key_changes.h"
#include "daemon/core/connection/acceptor.h"
#include "daemon/core/rpc/methods.h"
#include "daemon/core/rpc/server.h"
#include "daemon/core/rpc/session_call.h"
#include "daemon/core/run/revoke.h"
#include "proto/base/timestamp.h"

#include <malloc.h>

#define DRAIN_POLL_MS 5
/* After the drain: for killed runs to report, and for clients to read their answers. */
#define FAREWELL_MS 3000

/* Only this file sees the whole. Each part is handed the others that it needs. */
struct core {
    const struct core_setup *setup;
    struct event_base *base;
    struct audit audit;
    struct budget budget;
    struct sandbox_source source;
    struct catalog catalog;
    struct runs runs;
    struct sessions sessions;
    struct connections connections;
    struct acceptor acceptor;
    struct server server;
    struct event *notices, *watchdog, *drain;
    uint64_t drain_ends_us;
};

static void request(const struct core *core, uint32_t type)
{
    channel_send(core->setup->monitor, &type, sizeof type, NULL);
}

/* A monitor that has hung up is ending, and we with it. */
static const union notice *await_notice(const struct core *core)
{
    static union notice notice;

    if (channel_receive(core->setup->monitor, &notice, sizeof notice, NULL, 0) <= 0)
        _exit(EXIT_FAILURE);
    return &notice;
}

/* Queued runs always go; released ones only once the drain is over. */
static void on_drain(EVENT_ARGUMENTS(context))
{
    struct core *core = context;
    uint64_t now_us = monotonic_us();

    for (struct run *run = TAILQ_FIRST(&core->runs.all), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        if (now_us >= core->drain_ends_us || !state_is_released(run->command.state))
            command_stop(&run->command, KILLER_SHUTDOWN);
    }
    sessions_drain(&core->sessions, now_us >= core->drain_ends_us);
    bool all_answered = TAILQ_EMPTY(&core->runs.all) && core->sessions.open_count == core->sessions.stopped_count &&
                        core->budget.output_bytes == 0 && intake_is_empty(&core->server.intake);
    if (all_answered || now_us >= core->drain_ends_us + FAREWELL_MS * 1000ULL)
        event_base_loopbreak(core->base);
    else
        timer_start(core->drain, DRAIN_POLL_MS);
}

/* A second signal cuts the drain short. */
static void drain(struct core *core)
{
    bool *draining = &core->runs.admission.draining;

    core->drain_ends_us = monotonic_us() + (*draining ? 0 : core->setup->config->settings.drain_timeout_ms * 1000);
    if (!*draining)
        log_line("shutting down");
    *draining = true;
    pool_stop(core->runs.pool);
    on_drain(-1, 0, core);
}

static void log_warnings(const struct core *core)
{
    const struct config *config = core->setup->config;
    uint64_t wanted = connections_descriptors_reserved(&config->settings);

    for (const char *warning = NULL; (warning = config_next_warning(config, warning));)
        log_line("warning: %s", warning);
    if (cores_are_reserved() ? !CPU_EQUAL(&config->settings.reserved_cpus, pinnable_cores())
                             : CPU_COUNT(&config->settings.reserved_cpus) > 0)
        log_line("warning: a change of reserved_cpus takes effect at the next start");
    if (core->setup->max_descriptors < wanted)
        log_line("warning: the limit on open files is %" PRIu64 ", and max_running and warm_sandboxes need %" PRIu64
                 ", so runs may be refused as BUSY; raise the hard limit (ulimit -Hn, or LimitNOFILE= in the unit)",
                 core->setup->max_descriptors, wanted);
}

/* Returns the names of the keys that differ. */
static struct json_object *take_configuration(struct core *core, const union notice *outcome)
{
    struct admission *admission = &core->runs.admission;
    struct config *config = core->setup->config;

    if (outcome->type != NOTICE_RELOADED) {
        config->reload_began_us = monotonic_us();
        config->reload_failed = true;
        config->reload_error = outcome->refusal.error;
        return key_changes(config, config);
    }
    struct config *newer = snapshot_read(core->setup->snapshot);
    struct json_object *changes = key_changes(config, newer);
    pthread_mutex_lock(&admission->lock);
    config_replace(config, newer);
    admission->reloads++;
    pthread_mutex_unlock(&admission->lock);
    return changes;
}

static void reload(struct core *core, const union notice *outcome)
{
    struct json_object *report = take_configuration(core, outcome);
    const struct config *config = core->setup->config;
    const char *failure = config->reload_failed ? config->reload_error.message : NULL;
    size_t removed = get_length(get_field(report, "keys_removed"));
    char now[TIMESTAMP_BYTES];

    audit_reloaded(&core->audit, failure, report);
    pool_flush(core->runs.pool);
    unsigned revoked = runs_revoke(&core->runs);
    scheduler_wake(core->runs.scheduler);

    timestamp_now(now);
    put_string(report, "time", now);
    put_integer(report, "monotonic_us", (int64_t)config->reload_began_us);
    json_object_put(core->server.last_reload);
    core->server.last_reload = report;
    core->server.reload_failed = config->reload_failed;
    if (failure) {
        put_string(report, "error", failure);
        log_line("reload failed, and the old configuration stays: %s", failure);
        if (removed > 0)
            log_line("removals take effect all the same: keys removed %zu, runs revoked %u", removed, revoked);
    } else {
        log_line("reloaded: keys %zu, runs revoked %u", config->key_count, revoked);
        log_warnings(core);
    }
    request(core, REQUEST_RELOADED);
    core->runs.admission.reloading = false;
    intake_resume(&core->server.intake);
}

static void on_notice(EVENT_ARGUMENTS(context))
{
    struct core *core = context;
    const union notice *notice = await_notice(core);

    if (notice->type == NOTICE_RELOADING)
        core->runs.admission.reloading = true;
    else if (notice->type == NOTICE_STOP)
        drain(core);
    else
        reload(core, notice);
}

static void on_watchdog(EVENT_ARGUMENTS(context))
{
    request(context, REQUEST_ALIVE);
}

static void on_discarding(void *pool, uint32_t layer)
{
    pool_forget_layer(pool, layer);
}

/* Grants may have changed while the daemon was down. */
static void load_store(struct core *core)
{
    core->catalog =
        (struct catalog){ core->setup->config, { core->setup->state.store, on_discarding, core->runs.pool } };
    store_init(&core->catalog.store, core->base);
    bool all_were_read = catalog_load(&core->catalog);
    store_start(&core->catalog.store, sessions_init(&core->sessions) && all_were_read);
    runs_revoke(&core->runs);
}

static void assemble(struct core *core)
{
    const struct core_setup *setup = core->setup;
    const struct settings *settings = &setup->config->settings;

    core->budget = (struct budget){ settings };
    core->source = (struct sandbox_source){ core->base, setup->monitor, &setup->cgroups };
    core->runs = (struct runs){
        .admission = { setup->config, &setup->state, core->audit.writer.replay_cache, setup->no_cgroup,
                       .lock = PTHREAD_MUTEX_INITIALIZER },
        .audit = &core->audit,
        .source = &core->source,
        .pool = pool_new(&core->source, settings, setup->mount_table),
        .sessions = &core->sessions,
        .catalog = &core->catalog,
        .scheduler = scheduler_new(core->base, setup->config, &core->budget, &run_job_handlers, MAX(online_cores(), 2)),
    };
    TAILQ_INIT(&core->runs.all);
    core->server = (struct server){ settings,          &setup->state,     &core->runs,           &core->connections,
                                    setup->daemon_pid, setup->daemon_uid, core->audit.started_us };
    core->sessions = (struct sessions){ &core->runs.admission,
                                        &core->audit,
                                        &core->source,
                                        &session_calls_listener,
                                        &core->server,
                                        &core->catalog,
                                        .scheduler = core->runs.scheduler };
    TAILQ_INIT(&core->server.detached);
    load_store(core);
    core->server.intake = (struct intake){ &core->runs.admission, rpc_dispatch };
    intake_init(&core->server.intake, core->base);
    outboxes_init(&core->server.outboxes, core->base, &core->budget);
    core->connections = (struct connections){ core->base, settings, &core->budget, &rpc_handlers, &core->server };
    connections_init(&core->connections);
    acceptor_start(&core->acceptor, &core->connections, setup->listener, setup->max_descriptors);

    core->drain = must(evtimer_new(core->base, on_drain, core));
    core->watchdog = must(event_new(core->base, -1, EV_PERSIST, on_watchdog, core));
    if (setup->watchdog_ms > 0)
        timer_start(core->watchdog, setup->watchdog_ms);
    core->notices = must(event_new(core->base, setup->monitor, EV_READ | EV_PERSIST, on_notice, core));
    event_add(core->notices, NULL);
}

static void dismantle(struct core *core)
{
    json_object_put(core->server.last_reload);
    event_free(core->notices);
    event_free(core->watchdog);
    event_free(core->drain);
    acceptor_clear(&core->acceptor);
    connections_clear(&core->connections);
    intake_clear(&core->server.intake);
    outboxes_clear(&core->server.outboxes);
    detached_drop_session(&core->server.detached, NULL);
    core->catalog.store.keeps_all = true;
    sessions_clear(&core->sessions);
    catalog_clear(&core->catalog);
    scheduler_free(core->runs.scheduler);
    pool_free(core->runs.pool);
}

int core_run(struct core_setup *setup, struct error *error)
{
    static struct core core;

    /* A result is hundreds of small allocations, and glibc's fast bins only put off the work of merging them. */
    mallopt(M_MXFAST, 0);
    /* Or what a thread has freed would be of no use to the loop. */
    mallopt(M_ARENA_MAX, 1);
    core = (struct core){ setup, must(event_base_new()) };
    int status = audit_open(&core.audit, core.base, &setup->config->settings, &setup->state, error);
    if (status == 0) {
        assemble(&core);
        log_warnings(&core);
        request(&core, REQUEST_STARTED);
        await_notice(&core);
        event_base_dispatch(core.base);
        dismantle(&core);
    }
    audit_close(&core.audit);
    event_base_free(core.base);
    state_close(&setup->state);
    return status;
}
