#include "daemon/core/run/run.h"

#include "daemon/common/log.h"
#include "daemon/core/admission/spec.h"
#include "daemon/core/audit/sessions.h"
#include "daemon/core/command/receipt.h"
#include "daemon/core/command/result.h"
#include "daemon/core/run/pair.h"
#include "daemon/core/session/history.h"
#include "daemon/core/session/room.h"
#include "daemon/core/session/snapshot.h"
#include "daemon/core/session/spare.h"
#include "proto/base/utf8.h"

#include <stdio.h>

#define WAITING_MAX_BYTES (256 * KIB) /* only running places bound the memory of larger requests */
#define QUEUED_RUN_BYTES (8 * KIB)    /* what the smallest request holds while it waits */

/* A snapshot is one of its session's commands too, but has a sandbox of its own. */
static bool is_in_session(const struct run *run)
{
    return run->member.session && !run->image_job;
}

static void give_up_job(struct run *run)
{
    if (run->has_job)
        scheduler_remove(run->runs->scheduler, &run->job);
    run->has_job = false;
}

static void run_free(struct run *run)
{
    struct runs *runs = run->runs;

    give_up_job(run);
    pair_leave(run);
    event_drop(&run->hold_timeout);
    TAILQ_REMOVE(&runs->all, run, link);
    command_clear(&run->command);
    sandbox_close(run->sandbox);
    if (is_in_session(run))
        spare_note_answer(run->member.session);
    else
        pool_note_answer(runs->pool);
    session_leave(&run->member);
    image_job_free(run->image_job);
    lease_drop(&run->lease);
    free(run);
}

static int record_release(struct run *run, struct error *error)
{
    struct session *session = run->member.session;

    if (run->pair)
        return pair_may_release(run, error);
    if (session && run->image_job)
        run->member.layer_pipe = fd_release(&run->sandbox->ends[HANDOVER_STDIN]);
    int status = audit_release(&run->runs->audit->writer, &run->command.admitted, session ? session->opening.id : NULL,
                               run->entry, error);
    if (status == 0 && session)
        history_note_release(session);
    return status;
}

static void on_hold_timeout(EVENT_ARGUMENTS(context))
{
    struct run *run = context;
    struct error error;

    error_set(&error, REASON_BUSY, "the run was held for %d ms and not released; send it again", FLEET_HOLD_MS);
    command_refuse(&run->command, &error);
}

static void note_built(struct run *run)
{
    if (run->has_job)
        scheduler_note_release(run->runs->scheduler, &run->job);
}

static int on_may_release(void *context, struct error *error)
{
    struct run *run = context;
    const struct sink *sink = &run->command.sink;

    if (run->pair && !pair_note_checked(run->pair))
        return RELEASE_LATER;
    if (!sink->calls->holds(sink->context))
        return record_release(run, error);
    note_built(run);
    if (run->pair)
        note_built(pair_other(run));
    run->hold_timeout = must(evtimer_new(run->runs->source->base, on_hold_timeout, run));
    timer_start(run->hold_timeout, FLEET_HOLD_MS);
    return RELEASE_LATER;
}

void run_release(struct run *run)
{
    struct error error;

    event_drop(&run->hold_timeout);
    if (run->pair && run->pair->has_failed)
        return; /* its refusal is on its way */
    int status = command_can_be_released(&run->command)
                     ? record_release(run, &error)
                     : error_set(&error, REASON_BUSY, "the sandbox ended while the run was held; send it again");
    if (status < 0)
        command_refuse(&run->command, &error);
    else
        command_release(&run->command);
}

static void on_released(void *context)
{
    struct run *run = context;
    struct session *session = run->member.session;

    note_built(run);
    histogram_add(&run->runs->launch, run->command.released_us - run->started_us);
    if (!session) {
        if (!run->pair)
            pool_note_release(run->runs->pool, run->sandbox);
        return;
    }
    if (is_in_session(run))
        spare_note_release(session);
    snapshot_go_on(session);
    if (run->member.waits)
        give_up_job(run);
}

static void on_refused(void *context, const struct error *error)
{
    struct run *run = context;
    const struct admitted *admitted = &run->command.admitted;
    const struct sink *sink = &run->command.sink;

    if (error->reason == REASON_ENFORCEMENT_UNAVAILABLE)
        log_line("run %s key %s refused: %s", admitted->id, utf8_as_word(admitted->principal.key_name).text,
                 error->message);
    /* The log can fail between the two of a pair, and leave the first on record. */
    if (run->pair && run->pair->recorded == run) {
        audit_lose(&run->runs->audit->writer, run->entry);
    } else {
        audit_refusal(&run->runs->audit->refusals, admitted, error);
        replay_cache_forget(run->runs->admission.replay_cache, run->entry);
    }
    if (run->pair)
        pair_fail(run->pair, error);
    sink->calls->refused(sink->context, error);
    run_free(run);
}

static void put_on_record(struct run *run, struct json_object *result)
{
    struct session *session = run->member.session;
    struct writer *writer = &run->runs->audit->writer;
    auto_json struct json_object *predicate = must(json_object_new_object());
    auto_json struct json_object *fields = must(json_object_new_object());

    if (session) {
        history_place_command(&run->member, result, predicate);
        audit_link_session(fields, session->opening.id, session->chain.place);
    }
    struct json_object *receipt =
        receipt_sign(&run->command, result, predicate, &run->runs->admission.state->receipt_key);
    put_field(result, "receipt", receipt);
    int status = audit_finish(writer, &run->command.admitted, run->entry, run->command.verdict.outcome, result, fields);
    if (session)
        history_add_command(session, receipt, status == 0 ? &writer->chain.last_place : NULL);
}

static void on_finished(void *context)
{
    struct run *run = context;
    const struct admitted *admitted = &run->command.admitted;
    const struct verdict *verdict = &run->command.verdict;
    const struct sink *sink = &run->command.sink;

    auto_json struct json_object *result = result_build(&run->command);
    run->runs->outcomes[verdict->outcome]++;
    if (verdict->killer == KILLER_OVERLOAD && run->has_job)
        scheduler_note_overload(run->runs->scheduler, &run->job);
    if (run->image_job)
        image_job_finish(run->image_job, &run->command, result);
    if (run->pair)
        pair_into_result(run, result);
    put_on_record(run, result);
    sink->calls->finished(sink->context, encoded_splice(result));
    log_line("run %s key %s uid %u %s %d wall %" PRIu64 " ms cpu %" PRIu64 " ms peak %" PRIu64 " KiB program %s",
             admitted->id, utf8_as_word(admitted->principal.key_name).text, admitted->principal.peer_uid,
             outcome_names[verdict->outcome], verdict->code, verdict->wall_us / 1000, verdict->cpu_us / 1000,
             verdict->memory_peak_bytes / 1024, run->program);
    run_free(run);
}

static const struct command_owner owner = { on_may_release, on_released, on_refused, on_finished };

static bool may_start(void *context)
{
    const struct run *run = context;
    const struct sink *sink = &run->command.sink;

    if (run->pair &&
        (run->pair->has_failed || lease_must_wait(&run->pair->runs[1]->lease, &run->pair->runs[1]->command.admitted)))
        return false;
    if ((run->member.session && run->member.session->snapshot) ||
        lease_must_wait(&run->lease, &run->command.admitted) ||
        (run->image_job && !image_job_may_start(run->image_job, &run->command)))
        return false;
    return sink->calls->may_start(sink->context, run->job.share->running);
}

static int make_spec(struct run *run, const struct grant *grant, struct sandbox_spec *spec, struct error *error)
{
    const struct admitted *admitted = &run->command.admitted;

    if (run->image_job && run->member.session)
        snapshot_begin(&run->member);
    if (run->image_job)
        return image_job_start(run->image_job, &run->command, spec, error);
    if (spec_from_scope(&admitted->request.scope, &admitted->limits, grant, spec, error) < 0 ||
        lease_add_disk(&run->lease, admitted, error) < 0)
        return -1;
    lease_into_spec(&run->lease, &admitted->limits, spec);
    return 0;
}

/* *waited says whether it was built ahead. */
static struct sandbox *find_sandbox(struct run *run, bool *waited, struct error *error)
{
    static struct sandbox_spec spec;
    const struct runs *runs = run->runs;
    const struct admitted *admitted = &run->command.admitted;
    const struct client_key *key = config_find_key(runs->admission.config, admitted->principal.key_id);

    if (is_in_session(run))
        return spare_take(run->member.session, waited, error);
    if (make_spec(run, &key->grant, &spec, error) < 0)
        return NULL;
    cpus_into_spec(&run->job.hold, &spec);
    struct sandbox *waiting = pool_take(runs->pool, &spec);
    *waited = waiting != NULL;
    return waiting ? waiting : sandbox_open(runs->source, &spec, key->public.id, error);
}

/* The pipes come with the sandboxes, so neither is one that was built ahead. */
static int start_pair(struct run *const both[2], struct error *error)
{
    static struct sandbox_spec specs[2];
    const struct runs *runs = both[0]->runs;
    const struct client_key *key = config_find_key(runs->admission.config, both[0]->command.admitted.principal.key_id);
    struct sandbox *sandboxes[2];

    for (size_t i = 0; i < COUNT(specs); i++) {
        const struct sink *sink = &both[i]->command.sink;

        both[i]->started_us = monotonic_us();
        histogram_add(&both[i]->runs->queue_wait, both[i]->started_us - both[i]->admitted_us);
        if (sink->calls->starting(sink->context, error) < 0 || make_spec(both[i], &key->grant, &specs[i], error) < 0)
            return -1;
        cpus_into_spec(&both[i]->job.hold, &specs[i]);
    }
    if (sandbox_open_pair(runs->source, specs, key->public.id, sandboxes, error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(specs); i++)
        command_start(&both[i]->command, both[i]->sandbox = sandboxes[i], false);
    return 0;
}

static void start(void *context)
{
    struct run *run = context;
    const struct sink *sink = &run->command.sink;
    bool waited = false;
    struct error error;

    if (run->pair) {
        if (start_pair(run->pair->runs, &error) < 0)
            command_refuse(&run->command, &error);
        return;
    }
    run->started_us = monotonic_us();
    histogram_add(&run->runs->queue_wait, run->started_us - run->admitted_us);
    if (sink->calls->starting(sink->context, &error) == 0)
        run->sandbox = find_sandbox(run, &waited, &error);
    if (run->sandbox)
        command_start(&run->command, run->sandbox, waited);
    else
        command_refuse(&run->command, &error);
}

static void refuse(void *context, const struct error *error)
{
    command_refuse(&((struct run *)context)->command, error);
}

static bool key_is_behind(void *context)
{
    const struct sink *sink = &((struct run *)context)->command.sink;

    return sink->calls->key_is_behind(sink->context);
}

const struct job_handlers run_job_handlers = { may_start, start, refuse, key_is_behind };

static int require_idle_key(const struct runs *runs, const struct admitted *admitted, struct error *error)
{
    /* A request that is sent again is still told what became of it. */
    if (!scheduler_has_key(runs->scheduler, admitted->principal.key_id) ||
        replay_cache_find(runs->admission.replay_cache, admitted->id))
        return 0;
    return error_set(
        error, REASON_BUSY,
        "all of the daemon's connections are in use; send this again shortly, or on one that is open already");
}

/* Finds the session and the image that the request names. */
static int find_subjects(struct run *run, struct admitted *admitted, struct session **session, struct error *error)
{
    const struct request *request = &admitted->request;
    bool is_job = action_is_job(request->action.kind);

    if (request->session &&
        !(*session = (is_job ? session_admit_snapshot : session_admit_command)(run->runs->sessions, admitted, error)))
        return -1;
    if (!is_job)
        return lease_take(&run->lease, admitted, error);
    lease_hold(&run->lease, *session ? (*session)->lease.image : NULL);
    run->image_job = image_job_new(&run->lease, admitted, *session ? &(*session)->opening.request.scope : NULL, error);
    return run->image_job ? 0 : -1;
}

struct run *run_admit(struct runs *runs, struct opened *envelope, uid_t peer_uid, bool crowded, struct sink sink,
                      const struct replay_entry **earlier, struct error *error)
{
    struct replay_cache *cache = runs->admission.replay_cache;
    struct run *run = must(malloc(sizeof *run));
    struct admitted admitted;
    struct session *session = NULL;

    *run = (struct run){ .runs = runs, .job.owner = run, .lease = { runs->catalog }, .admitted_us = monotonic_us() };
    envelope->admitted.principal.peer_uid = peer_uid;
    if (admit(&runs->admission, envelope, &admitted, error) < 0 || find_subjects(run, &admitted, &session, error) < 0 ||
        (crowded && require_idle_key(runs, &admitted, error) < 0) ||
        !(run->entry = replay_cache_reserve(cache, admitted.id, admitted.principal.key_id, admitted.request.expires_at,
                                            error))) {
        *earlier = error->reason == REASON_REPLAYED ? replay_cache_recall(cache, admitted.id) : NULL;
        audit_refusal(&runs->audit->refusals, &admitted, error);
        request_clear(&admitted.request);
        image_job_free(run->image_job);
        lease_drop(&run->lease);
        free(run);
        return NULL;
    }
    run->entry->owner = run;
    run->number = ++runs->admitted;
    snprintf(run->program, sizeof run->program, "%s", admitted.request.task.args[0]);
    utf8_make_printable(run->program);
    command_init(&run->command, &admitted, sink, &owner, run);
    TAILQ_INSERT_TAIL(&runs->all, run, link);
    if (session)
        session_join(session, &run->member, &run->command,
                     request_waits(&admitted.request) && admitted.payload_bytes <= WAITING_MAX_BYTES);
    if (session && !run->image_job)
        run->command.scope = &session->opening.request.scope;
    return run;
}

void run_enqueue(struct run *run)
{
    const struct admitted *admitted = &run->command.admitted;
    const struct task *task = &admitted->request.task;
    /* Parsed, each argument, variable and file costs far more than its text. */
    uint64_t bytes = QUEUED_RUN_BYTES + admitted->payload_bytes + (task->arg_count + task->variable_count) * 128 +
                     task->file_count * KIB;

    if (run->image_job && run->image_job->skips_queue) {
        start(run);
        return;
    }
    run->has_job = true;
    run->job.in_session = is_in_session(run);
    run->job.cpus = admitted->request.scope.cpus;
    scheduler_add(run->runs->scheduler, &run->job, admitted->principal.key_id, bytes);
}

struct run *run_find(const struct runs *runs, const char *id)
{
    const struct replay_entry *entry = replay_cache_find(runs->admission.replay_cache, id);

    return entry ? entry->owner : NULL;
}

int run_accept_input(struct run *run, size_t size, struct error *error)
{
    if (input_check(&run->command.input, error) < 0)
        return -1;
    return !run->has_job ? 0 : scheduler_charge(run->runs->scheduler, &run->job, size, error);
}
