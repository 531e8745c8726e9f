#include "daemon/core/core.h"

#include "daemon/common/log.h"
#include "daemon/config/snapshot.h"
#include "daemon/core/connection/acceptor.h"
#include "daemon/core/rpc/methods.h"
#include "daemon/core/rpc/server.h"
#include "daemon/core/run/revoke.h"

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
    struct runs runs;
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
    bool all_answered = TAILQ_EMPTY(&core->runs.all) && core->budget.output_bytes == 0;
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

/* It waits for the monitor to read the folder, so that a request sent after the signal meets the new configuration. */
static void reload(struct core *core)
{
    const union notice *outcome = await_notice(core);
    struct config *config = core->setup->config;

    core->server.reload_failed = outcome->type != NOTICE_RELOADED;
    if (core->server.reload_failed) {
        log_line("reload failed, and the old configuration stays: %s", outcome->refusal.error.message);
    } else {
        config_replace(config, snapshot_read(core->setup->snapshot));
        audit_reloaded(&core->audit);
        pool_flush(core->runs.pool);
        unsigned revoked = runs_revoke(&core->runs);
        scheduler_wake(core->runs.scheduler);
        log_line("reloaded: keys %zu, runs revoked %u", config->key_count, revoked);
    }
    request(core, REQUEST_RELOADED);
}

static void on_notice(EVENT_ARGUMENTS(context))
{
    if (await_notice(context)->type == NOTICE_RELOADING)
        reload(context);
    else
        drain(context);
}

static void on_watchdog(EVENT_ARGUMENTS(context))
{
    request(context, REQUEST_ALIVE);
}

static void assemble(struct core *core)
{
    const struct core_setup *setup = core->setup;
    const struct settings *settings = &setup->config->settings;

    core->budget = (struct budget){ settings };
    core->source = (struct sandbox_source){ core->base, setup->monitor, &setup->cgroups };
    core->runs = (struct runs){
        .admission = { setup->config, &setup->state, core->audit.writer.replay_cache, setup->no_cgroup },
        .audit = &core->audit,
        .source = &core->source,
        .pool = pool_new(&core->source, settings, setup->mount_table),
        .scheduler = scheduler_new(core->base, setup->config, &core->budget, &run_job_handlers),
    };
    TAILQ_INIT(&core->runs.all);
    core->server = (struct server){ settings,          &setup->state,     &core->runs,           &core->connections,
                                    setup->daemon_pid, setup->daemon_uid, core->audit.started_us };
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
    event_free(core->notices);
    event_free(core->watchdog);
    event_free(core->drain);
    acceptor_clear(&core->acceptor);
    connections_clear(&core->connections);
    scheduler_free(core->runs.scheduler);
    pool_free(core->runs.pool);
}

int core_run(struct core_setup *setup, struct error *error)
{
    static struct core core;

    /* A result is hundreds of small allocations, and glibc's fast bins only put off the work of merging them. */
    mallopt(M_MXFAST, 0);
    core = (struct core){ setup, must(event_base_new()) };
    int status = audit_open(&core.audit, core.base, &setup->config->settings, &setup->state, error);
    if (status == 0) {
        assemble(&core);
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
