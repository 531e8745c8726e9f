#include "daemon/run/run.h"

#include "daemon/audit/audit.h"
#include "daemon/log.h"
#include "daemon/network/proxy.h"
#include "daemon/rpc/budget.h"
#include "daemon/run/result.h"
#include "daemon/run/scheduler.h"
#include "daemon/sandbox/pool.h"
#include "proto/base/utf8.h"

#include <inttypes.h>
#include <stdio.h>

static void leave_connection(struct run *run)
{
    struct connection *connection = run->connection;

    if (!connection)
        return;
    LIST_REMOVE(run, connection_link);
    run->connection = run->call.connection = run->input_call.connection = NULL;
    connection_review(connection);
}

static void run_free(struct run *run)
{
    input_clear(run);
    leave_connection(run);
    scheduler_remove(run);
    TAILQ_REMOVE(&run->daemon->runs, run, link);
    output_clear(run);
    feeder_clear(&run->task);
    if (run->box)
        box_discard(run->box);
    pool_note_answer(run->daemon->pool);
    free(run->spec);
    event_free(run->timer);
    gather_clear(&run->gather);
    free(run->measured);
    request_clear(&run->admitted.request);
    free(run);
}

void run_refuse(struct run *run, const struct error *error)
{
    if (error->reason == REASON_ENFORCEMENT_UNAVAILABLE)
        log_line("run %s key %s refused: %s", run->admitted.id, run->admitted.key_name, error->message);
    audit_refusal(run->daemon->audit, &run->admitted, run->peer_uid, error);
    ledger_forget(run->daemon->ledger, run->entry);
    reply_refusal(&run->call, error);
    run_free(run);
}

void run_finish(struct run *run)
{
    if (proxy_outlasts_kill(run->box, run_on_timer, run))
        return;
    result_conclude(run);

    const struct verdict *verdict = &run->verdict;
    run->daemon->counters.outcomes[verdict->outcome]++;
    struct json_object *result = result_build(run);
    audit_finish(run, result);
    reply_result(&run->call, result);
    log_line("run %s key %s uid %u %s %d wall %" PRIu64 " ms cpu %" PRIu64 " ms peak %" PRIu64 " KiB program %s",
             run->admitted.id, run->admitted.key_name, run->peer_uid, outcome_names[verdict->outcome], verdict->code,
             verdict->wall_us / 1000, verdict->cpu_us / 1000, verdict->memory_peak_bytes / 1024, run->program);
    run_free(run);
}

void run_abandon(struct run *run)
{
    leave_connection(run);
    run_stop(run, KILLER_CLIENT);
}

static void refuse_request(struct call *call, const struct admitted *admitted, const struct error *error)
{
    struct daemon *daemon = call->connection->daemon;
    struct json_object *data = NULL;

    if (error->reason == REASON_REPLAYED) {
        const struct ledger_entry *entry = ledger_find(daemon->ledger, admitted->id);
        struct json_object *receipt =
            budget_allows_bulk(call->connection) ? audit_find_receipt(daemon->audit, entry) : NULL;
        data = must(json_object_new_object());
        put_string(data, "state", ledger_state_names[entry->state]);
        if (receipt)
            put_field(data, "receipt", receipt);
    }
    audit_refusal(daemon->audit, admitted, call->connection->peer.uid, error);
    reply_error(call, RPC_REFUSED, error, data);
}

void run_request(struct call *call, struct json_object *envelope)
{
    struct connection *connection = call->connection;
    struct daemon *daemon = connection->daemon;
    struct run *run = must(calloc(1, sizeof *run));
    struct admitted *admitted = &run->admitted;
    struct error error;

    run->admitted_us = monotonic_us();
    if (admit(daemon, envelope, admitted, &error) < 0 ||
        !(run->entry = ledger_reserve(daemon->ledger, admitted->id, admitted->request.expires_at, &error))) {
        refuse_request(call, admitted, &error);
        request_clear(&admitted->request);
        free(run);
        return;
    }
    run->entry->run = run;
    run->daemon = daemon;
    run->connection = connection;
    run->call = call_keep(call);
    run->peer_uid = connection->peer.uid;
    run->timer = must(evtimer_new(daemon->base, run_on_timer, run));
    snprintf(run->program, sizeof run->program, "%s", admitted->request.task.args[0]);
    utf8_make_printable(run->program);
    feeder_init(&run->task, NULL, NULL);
    input_init(run);
    TAILQ_INSERT_TAIL(&daemon->runs, run, link);
    LIST_INSERT_HEAD(&connection->runs, run, connection_link);
    scheduler_add(run);
}
