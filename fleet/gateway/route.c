#include "fleet/gateway/route.h"

#include "client/cli/base/fields.h"
#include "fleet/gateway/answer.h"
#include "fleet/gateway/merge.h"
#include "fleet/gateway/placement.h"
#include "fleet/gateway/remote.h"

#define MAX_QUEUED 65536
#define MAX_TRIES 4
#define QUICK_REFUSAL_MS 1000
/* A daemon checks a request's lifetime when it arrives, so one that is this close to its end waits there instead. */
#define OVERDUE_S 3

static const struct channel_handlers handlers;

void routing_wake(void *context)
{
    event_active(((struct jobs *)context)->wake, 0, 0);
}

size_t routing_max_queued(const struct jobs *set)
{
    return (size_t)MIN(hosts_sum(set->hosts, LOAD_MAX_QUEUED), MAX_QUEUED);
}

static bool is_for_fleet(const struct job *job)
{
    return strcmp(job->summary.parts[0].audience, bus_fleet(job->set->bus)) == 0;
}

static void await_host(struct job *job, bool at_front)
{
    struct jobs *set = job->set;
    struct error error;

    job_withdraw(job);
    if (job->is_cancelled || set->is_draining) {
        error_set(&error, job->is_cancelled ? REASON_CANCELLED : REASON_SHUTTING_DOWN, "%s",
                  job->is_cancelled ? "the run was cancelled before it started"
                                    : "the gateway is shutting down; send the request again");
        if (job->may_have_run)
            job_report_lost(job);
        else
            job_refuse(job, &error);
        return;
    }
    if (summary_needs_room(&job->summary) && !*job->pinned && !job->is_overdue) {
        job->state = JOB_QUEUED;
        queue_push(&set->queue, &job->ticket, at_front);
    } else {
        job->state = JOB_UNPLACED;
        TAILQ_INSERT_TAIL(&set->unplaced, job, unplaced_link);
    }
    routing_wake(set);
}

/* Only the host that has the claim can say what became of the request. */
static void follow_claim(struct job *job, const char *holder)
{
    const struct host *host = hosts_by_key(job->set->hosts, holder);

    if (!host || (job->may_have_run && host_is_late(host)) || ++job->tries > MAX_TRIES) {
        job_report_lost(job);
        return;
    }
    memcpy(job->pinned, host->presence.key.id, sizeof job->pinned);
    job->is_pinned_by_claim = true;
    await_host(job, true);
}

static void on_looked(void *context, enum claim_outcome outcome)
{
    struct job *job = context;
    bool was_busy = *job->busy.message;

    if (outcome == CLAIM_HELD) {
        *job->busy.message = '\0';
        follow_claim(job, job->claim.record.host);
    } else if (was_busy) {
        job_refuse(job, &job->busy);
    } else if (outcome == CLAIM_FAILED) {
        job_report_lost(job);
    } else if (++job->tries > MAX_TRIES) {
        error_set(&job->busy, REASON_BUSY,
                  "%s and other hosts announce themselves, but answer no call; the NATS "
                  "credentials may not allow their subjects",
                  job->host_name);
        job_refuse(job, &job->busy);
    } else {
        /* Should the old host claim it yet, the next one will find that. */
        job->may_have_run = job->is_pinned_by_claim = false;
        *job->pinned = '\0';
        await_host(job, true);
    }
}

static void look_at_claim(struct job *job)
{
    job_withdraw(job);
    job->state = JOB_LOOKING;
    job->claim = (struct claim){ job->set->bus, "", NULL, on_looked, job };
    memcpy(job->claim.id, job->summary.parts[0].id, sizeof job->claim.id);
    claim_look(&job->claim);
}

/* BUSY tells a client that the request has not run, and this may be one that is sent again. */
static void refuse_as_busy(struct job *job, const struct error *error)
{
    job->busy = *error;
    look_at_claim(job);
}

static void send_pinned(struct job *job)
{
    struct host *host = hosts_by_key(job->set->hosts, job->pinned);
    struct error error;

    if (host) {
        job_send(job, host, false, &handlers);
    } else if (job->is_pinned_by_claim) {
        job_report_lost(job);
    } else {
        error_set(&error, REASON_SHUTTING_DOWN, "the host that this request is for has left the fleet");
        job_refuse(job, &error);
    }
}

/* What no host has goes to any, which checks the signature first and then refuses it in its own words. */
static void send_to_holder(struct job *job, const struct location *location)
{
    struct host *host = location_holder(location), *other;
    struct error error;

    LIST_FOREACH(other, &job->set->hosts->all, link)
        if (location->holder_count == 0 && host_is_up(other) && (!host || other->heard_us > host->heard_us))
            host = other;
    if (location->is_ambiguous) {
        error_invalid(&error, "session: \"%s\" could mean several sessions; give more of the id", location->of.name);
        job_refuse(job, &error);
    } else if (host) {
        job_send(job, host, false, &handlers);
    } else {
        hosts_explain_none(job->set->hosts, &error);
        refuse_as_busy(job, &error);
    }
}

/* One copy at a time for each job, so that an image spreads only as far as runs are waiting for it. */
static void ask_for_copy(struct job *job, const struct choice *choice)
{
    struct copies *copies = job->set->copies;
    struct location *image = job->images[choice->image];

    if (copy_state(copies, image, job->copy_target, NULL) == COPY_RUNNING)
        return;
    job->copy_target = choice->target->presence.address;
    if (copy_state(copies, image, job->copy_target, NULL) == COPY_NONE)
        copy_start(copies, image, choice->target, call_envelope(&job->call, choice->image));
}

static bool try_placing(struct job *job)
{
    struct wish wish = { &job->summary, .home = job->client->job_count == 1 ? job->client->home : 0,
                         .needs_room = job->state == JOB_QUEUED, .key_is_idle = job->ticket.share->running == 0 };
    struct choice choice;

    for (size_t i = 0; i < COUNT(job->images); i++) {
        /* No image can be copied on the authority of a request that has expired. */
        if (job->images[i] && (job->images[i]->holder_count == 0 || job->summary.parts[i].expires_at <= time(NULL))) {
            send_to_holder(job, job->images[i]);
            return true;
        }
        wish.images[i] = job->images[i];
    }
    placement_choose(job->set->hosts, job->set->copies, &wish, &choice);
    if (choice.target)
        ask_for_copy(job, &choice);
    if (choice.host && job->session)
        location_set_session(job->session, choice.host->presence.address);
    if (choice.host)
        job_send(job, choice.host, wish.needs_room, &handlers);
    else if (choice.is_hopeless)
        refuse_as_busy(job, &choice.why);
    return choice.host || choice.is_hopeless;
}

static bool is_located(struct job *job)
{
    const struct summary *summary = &job->summary;
    bool is_id =
        strlen(summary->session) == RUN_ID_BYTES - 1 && !summary->session[strspn(summary->session, "0123456789abcdef")];
    bool may_be_old = summary->action != ACTION_OPEN && (is_id || summary->action == ACTION_NONE);
    bool is_known = !job->session || location_is_known(job->session, job->located_since_us, may_be_old);

    for (size_t i = 0; i < COUNT(job->images); i++)
        is_known &= !job->images[i] || location_is_known(job->images[i], job->located_since_us, false);
    return is_known;
}

/* Returns whether it has stopped waiting. */
static bool try_sending(struct job *job)
{
    enum action_kind action = job->summary.action;

    if (client_is_congested(job->client))
        return false;
    if (*job->pinned)
        send_pinned(job);
    else if (!is_located(job))
        return false;
    else if (job->session && (action != ACTION_OPEN || location_is_open(job->session)))
        send_to_holder(job, job->session); /* which also refuses a second session of that name */
    else if (action == ACTION_EXPORT && job->images[0])
        send_to_holder(job, job->images[0]);
    else
        return try_placing(job);
    return true;
}

static enum service serve(void *context)
{
    struct job *job = context;
    bool can_go_anywhere =
        !job->images[0] && !job->images[1] && job->summary.part_count == 1 && !client_is_congested(job->client);

    return try_sending(job) ? SERVICE_GIVEN : can_go_anywhere ? SERVICE_NONE_FOR_KEY : SERVICE_NOT_FOR_THIS;
}

/* Those that wait for a survey or a copy would not be waiting on one daemon, so they do not count. */
static size_t count_excused(const struct jobs *set)
{
    int64_t free_places = 0;
    const struct host *host;

    LIST_FOREACH(host, &set->hosts->all, link)
        if (host->presence.state == HOST_READY && monotonic_us() >= host->full_until_us)
            free_places += MAX(host->presence.load[LOAD_MAX_RUNNING] - host_places_used(host), 0);
    return (size_t)MIN(free_places, MAX_QUEUED);
}

static void on_wake(EVENT_ARGUMENTS(context))
{
    struct jobs *set = context;
    struct error error;

    for (struct job *job = TAILQ_FIRST(&set->unplaced), *next; job; job = next) {
        next = TAILQ_NEXT(job, unplaced_link);
        try_sending(job);
    }
    queue_serve(&set->queue, serve);
    if (set->queue.queued == 0)
        return;
    size_t most = routing_max_queued(set), excused = count_excused(set);
    for (struct job *job; (job = queue_surplus(&set->queue, most + excused));) {
        error_set(&error, REASON_BUSY, "every host is full, and so is the queue of %zu runs; send this again shortly",
                  most);
        refuse_as_busy(job, &error);
    }
}

static bool has_other_host(const struct job *job)
{
    const struct host *host;

    LIST_FOREACH(host, &job->set->hosts->all, link)
        if (host->presence.state == HOST_READY && !host_shuns(host, job->summary.parts[0].key))
            return true;
    return false;
}

static void shun_host(const struct job *job)
{
    struct host *host = hosts_by_address(job->set->hosts, job->address);

    if (host)
        host_shun(host, job->summary.parts[0].key);
}

static bool should_try_another(struct job *job, int reason)
{
    bool is_of_host = reason == REASON_BUSY || reason == REASON_SHUTTING_DOWN || reason == REASON_AUDIT_UNAVAILABLE;
    bool is_bound = (job->session && job->summary.action != ACTION_OPEN) || job->summary.action == ACTION_EXPORT;

    if (!is_of_host || is_bound)
        return false;
    shun_host(job);
    return monotonic_us() - job->sent_us < QUICK_REFUSAL_MS * US_A_MS && has_other_host(job) &&
           ++job->tries <= MAX_TRIES;
}

/* What was remembered of the session or image may be out of date. */
static bool should_locate_again(struct job *job, int reason)
{
    struct location *location = reason == REASON_UNKNOWN_IMAGE ? job->images[0] ?: job->images[1]
                                : reason == REASON_UNKNOWN_SESSION || reason == REASON_SESSION_ENDED ? job->session
                                                                                                     : NULL;

    if (!location || job->has_relocated || location->holder_count == 0)
        return false;
    job->has_relocated = true;
    job->located_since_us = monotonic_us();
    location_forget(location);
    return true;
}

static void note_result(const struct job *job)
{
    const struct summary *summary = &job->summary;

    if (summary->action > ACTION_IMAGES && summary->action != ACTION_EXPORT)
        job->set->hosts->image_epoch++;
    if (summary->action != ACTION_OPEN)
        return;
    struct location *by_id =
        location_hold(job->set->locator, SUBJECT_SESSION, summary->parts[0].key, summary->parts[0].id);
    location_set_session(by_id, job->address);
    location_drop(by_id);
}

static void take_answer(struct job *job, struct text answer)
{
    auto_json struct json_object *refusal = text_starts(answer, "\"error\"") ? answer_parse(answer) : NULL;
    int reason = answer_reason_number(refusal);

    if (!refusal)
        note_result(job);
    else if (job->session && job->summary.action == ACTION_OPEN)
        location_forget(job->session);
    if (refusal && job->may_have_run) /* it may speak only of this try */
        job_report_lost(job);
    else if (!job->is_starting && !*job->pinned &&
             (should_locate_again(job, reason) || should_try_another(job, reason)))
        await_host(job, true);
    else
        job_pass_answer(job, answer, reason);
}

static void take_decline(struct job *job, enum message_kind kind)
{
    struct host *host = hosts_by_address(job->set->hosts, job->address);
    struct error error;

    shun_host(job);
    if (host && kind == MESSAGE_FULL)
        host_note_full(host);
    if (kind != MESSAGE_GONE || (!*job->pinned && ++job->tries <= MAX_TRIES)) {
        await_host(job, true);
    } else if (job->is_pinned_by_claim) {
        job_report_lost(job);
    } else {
        error_set(&error, REASON_SHUTTING_DOWN, "the daemon of the host %s is not running, or takes no connection",
                  job->host_name);
        job_refuse(job, &error);
    }
}

static void on_line(void *context, enum message_kind kind, struct text line)
{
    struct job *job = context;
    bool is_decline = kind == MESSAGE_FULL || kind == MESSAGE_NOT_NOW || kind == MESSAGE_GONE;

    if (kind == MESSAGE_NOTIFICATION) {
        job_pass_notification(job, line);
    } else if (kind == MESSAGE_SIDE_ANSWER) {
        job_pass_side_answer(job, line);
    } else if (kind == MESSAGE_ANSWER) {
        take_answer(job, line);
    } else if (is_decline && !job->is_starting) {
        take_decline(job, kind);
    } else if (kind == MESSAGE_CLAIMED && !job->is_starting) {
        auto_free char *holder = must(strndup(line.data, line.size));
        follow_claim(job, holder);
    } else {
        job->may_have_run = true;
        job_report_lost(job);
    }
}

static void on_closed(void *context, UNUSED bool finished)
{
    struct job *job = context;

    job->channel = NULL;
    job->may_have_run = true;
    shun_host(job);
    if (job->is_starting || !is_for_fleet(job))
        job_report_lost(job);
    else
        look_at_claim(job);
}

static const struct channel_handlers handlers = { on_line, remote_ignore_drained, on_closed };

static void on_surveyed(void *context)
{
    struct job *job = context;
    struct client *client = job->client;
    struct error error;

    if (job->summary.action == ACTION_LIST && (!job->summary.is_later_page || !client->listed)) {
        json_object_put(client->listed);
        client->listed = must(json_object_new_object());
    }
    job->set->hosts->image_epoch += job->summary.action == ACTION_REMOVE;
    auto_json struct json_object *answer = merge_answers(job->survey, job->summary.action, client->listed);
    if (answer) {
        job_pass_answer(job, text_of(json_text(answer, NULL) + strlen("{")), answer_reason_number(answer));
        return;
    }
    hosts_explain_none(job->set->hosts, &error);
    job_refuse(job, &error);
}

static void pin_to_audience(struct job *job)
{
    const struct host *host = hosts_by_audience(job->set->hosts, job->summary.parts[0].audience);
    struct error error;

    if (host) {
        memcpy(job->pinned, host->presence.key.id, sizeof job->pinned);
        await_host(job, false);
        return;
    }
    error_set(&error, REASON_WRONG_AUDIENCE,
              "audience: this fleet's is \"%s\", as hello says, and no host that is up has the request's",
              bus_fleet(job->set->bus));
    job_refuse(job, &error);
}

static bool is_overdue(const struct job *job)
{
    for (size_t i = 0; i < job->summary.part_count; i++)
        if (job->summary.parts[i].expires_at <= time(NULL) + OVERDUE_S)
            return true;
    return false;
}

void route_new(struct job *job)
{
    struct jobs *set = job->set;
    const struct summary *summary = &job->summary;
    bool uses_image = summary->action != ACTION_IMPORT && summary->action != ACTION_SNAPSHOT;

    if (!is_for_fleet(job)) {
        pin_to_audience(job);
        return;
    }
    if (summary_is_for_all(summary)) {
        job->state = JOB_SURVEYING;
        job->survey = survey_start(set->hosts, job->call.method, job->call.params, on_surveyed, job);
        return;
    }
    if (*summary->session)
        job->session = location_hold(set->locator, SUBJECT_SESSION, summary->parts[0].key, summary->session);
    for (size_t i = 0; uses_image && i < summary->part_count; i++)
        if (*summary->parts[i].image)
            job->images[i] = location_hold(set->locator, SUBJECT_IMAGE, summary->parts[i].key, summary->parts[i].image);
    job->is_overdue = is_overdue(job);
    await_host(job, false);
}

void route_cancel(struct job *job, struct json_object *params)
{
    struct error ignored;

    if (job->state == JOB_SENT)
        job_add_side_call(job, NULL, "cancel", params, &ignored);
    job->is_cancelled = true;
    if (job->state == JOB_QUEUED || job->state == JOB_UNPLACED)
        await_host(job, false);
}

void routing_review(struct jobs *set)
{
    for (struct job *job = TAILQ_FIRST(&set->all), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->state == JOB_QUEUED && is_overdue(job)) {
            job->is_overdue = true;
            await_host(job, false);
        }
    }
}

void routing_drain(struct jobs *set)
{
    set->is_draining = true;
    for (struct job *job = TAILQ_FIRST(&set->all), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->state == JOB_QUEUED || job->state == JOB_UNPLACED)
            await_host(job, false);
    }
}

void routing_start(struct jobs *set)
{
    set->started_us = monotonic_us();
    TAILQ_INIT(&set->queue.shares);
    TAILQ_INIT(&set->all);
    TAILQ_INIT(&set->unplaced);
    set->wake = must(event_new(bus_base(set->bus), -1, 0, on_wake, set));
}
