#include "fleet/gateway/job.h"

#include "fleet/gateway/answer.h"
#include "fleet/gateway/remote.h"
#include "proto/wire/fleet.h"

#include <stdio.h>

#define MAX_JOBS 131072
#define MAX_SIDE_CALLS 16
#define SIDE_CALL_MAX_BYTES (2 * MIB)
#define SMALL_BYTES (8 * KIB) /* MAX_JOBS bounds the memory of these */
#define HELD_MAX_BYTES GIB
#define SHARE_HELD_MAX_BYTES (256 * MIB)

struct side_call {
    TAILQ_ENTRY(side_call) link;
    int64_t number;
    char *id, *method;
    struct json_object *params;
    size_t bytes;
};

static int charge(struct job *job, size_t bytes, struct error *error)
{
    struct share *share = job->ticket.share;

    if (bytes > SMALL_BYTES &&
        (job->set->held_bytes + bytes > HELD_MAX_BYTES || share->held_bytes + bytes > SHARE_HELD_MAX_BYTES))
        return error_set(error, REASON_BUSY,
                         "the gateway holds as much as it may of calls that have not started: %llu MiB for a key, and "
                         "%llu MiB in all; send this again shortly",
                         SHARE_HELD_MAX_BYTES / MIB, HELD_MAX_BYTES / MIB);
    share->held_bytes += bytes;
    job->set->held_bytes += bytes;
    return 0;
}

static void refund(struct job *job, size_t bytes)
{
    if (bytes == 0)
        return;
    job->ticket.share->held_bytes -= bytes;
    job->set->held_bytes -= bytes;
}

static void drop_call(struct job *job)
{
    json_object_put(job->call.message);
    job->call = (struct call){ 0 };
    refund(job, job->bytes);
    job->bytes = 0;
}

static int admit(struct job *job, struct error *error)
{
    struct jobs *set = job->set;

    if (summary_read(&job->call, &job->summary, error) < 0)
        return -1;
    if (job->summary.is_copy)
        return error_set(error, REASON_FORBIDDEN, FLEET_COPY_FIELD ": the gateway copies images by itself");
    if (set->is_draining)
        return error_set(error, REASON_SHUTTING_DOWN, "the gateway is shutting down; send the request again");
    if (set->count > MAX_JOBS || !queue_join(&set->queue, &job->ticket, job->summary.parts[0].key, job->client->uid))
        return error_set(error, REASON_BUSY, "the gateway has as many calls as it may; send this again shortly");
    return 0;
}

struct job *job_new(struct jobs *set, struct client *client, struct call *call, size_t bytes)
{
    struct job *job = must(calloc(1, sizeof *job));
    struct error error;

    job->set = set;
    job->client = client;
    job->number = ++set->last_number;
    job->arrived_us = job->located_since_us = monotonic_us();
    job->id = must(strdup(json_text(call->id, NULL)));
    job->call = *call;
    job->is_run = strcmp(call->method, "run") == 0;
    job->ticket.owner = job;
    call->message = NULL;
    TAILQ_INIT(&job->side_calls);
    TAILQ_INSERT_TAIL(&set->all, job, link);
    LIST_INSERT_HEAD(&client->jobs, job, client_link);
    set->count++;
    client->job_count++;
    if (admit(job, &error) == 0 && job->ticket.share && charge(job, bytes, &error) == 0) {
        job->bytes = bytes;
        return job;
    }
    job_refuse(job, &error);
    return NULL;
}

static void note_decided(struct job *job)
{
    struct host *host = job->is_undecided ? hosts_by_address(job->set->hosts, job->address) : NULL;

    job->is_undecided = false;
    if (host && host->undecided > 0)
        host->undecided--;
    if (host)
        event_active(job->set->wake, 0, 0);
}

void job_withdraw(struct job *job)
{
    struct jobs *set = job->set;
    struct host *host = job->places > 0 ? hosts_by_address(set->hosts, job->address) : NULL;

    queue_pull(&set->queue, &job->ticket);
    if (job->state == JOB_UNPLACED)
        TAILQ_REMOVE(&set->unplaced, job, unplaced_link);
    note_decided(job);
    if (host)
        host->mine = MAX(host->mine - job->places, 0); /* it may have been forgotten and have come back */
    if (job->places > 0) {
        job->ticket.share->running -= (size_t)job->places;
        event_active(set->wake, 0, 0);
    }
    channel_close(job->channel, false);
    job->channel = NULL;
    job->places = 0;
    job->state = JOB_NEW;
}

static void side_call_free(struct job *job, struct side_call *side)
{
    TAILQ_REMOVE(&job->side_calls, side, link);
    job->side_count--;
    refund(job, side->bytes);
    json_object_put(side->params);
    free(side->id);
    free(side->method);
    free(side);
}

/* As the daemon answers those that come just after a run's end. */
static void end_side_calls(struct job *job)
{
    struct error error;

    for (struct side_call *side = TAILQ_FIRST(&job->side_calls), *next; side; side = next) {
        next = TAILQ_NEXT(side, link);
        error_set(&error, strcmp(side->method, "stdin") == 0 ? REASON_STDIN_CLOSED : REASON_UNKNOWN_RUN,
                  "the run has ended");
        if (side->id)
            client_refuse(job->client, side->id, RPC_REFUSED, &error, NULL);
        side_call_free(job, side);
    }
}

void job_free(struct job *job)
{
    job_withdraw(job);
    end_side_calls(job);
    drop_call(job);
    claim_clear(&job->claim);
    survey_free(job->survey);
    location_drop(job->session);
    for (size_t i = 0; i < COUNT(job->images); i++)
        location_drop(job->images[i]);
    queue_leave(&job->set->queue, &job->ticket);
    TAILQ_REMOVE(&job->set->all, job, link);
    LIST_REMOVE(job, client_link);
    job->set->count--;
    job->client->job_count--;
    free(job->id);
    free(job);
}

void job_pass_answer(struct job *job, struct text answer, int reason)
{
    int outcome = reason < 0 ? answer_outcome(answer) : -1;

    if (reason >= 0)
        job->client->set->refusals[reason]++;
    else
        job->ticket.share->is_proven = true;
    if (outcome >= 0)
        job->set->outcomes[outcome]++;
    client_answer(job->client, job->id, answer);
    if (job->channel)
        client_carry(job->client, job->channel);
    job->channel = NULL;
    job_free(job);
}

void job_refuse(struct job *job, const struct error *error)
{
    client_refuse(job->client, job->id, RPC_REFUSED, error, NULL);
    job_free(job);
}

/* An error would say that this call started nothing, so a run that it may have started gets a result. */
void job_report_lost(struct job *job)
{
    struct error error;

    if (job->may_have_run && job->is_run && !job->summary.is_detached) {
        job->set->outcomes[OUTCOME_LOST]++;
        client_result(job->client, job->id, answer_lost_result(&job->summary.parts[0], job->cgroup));
    } else {
        error_set(&error, REASON_REPLAYED,
                  "the host%s%s that took this request is out of reach, so it may have run, and runs nowhere else",
                  job->may_have_run ? " " : "", job->may_have_run ? job->host_name : "");
        client_refuse(job->client, job->id, RPC_REFUSED, &error, answer_lost_data());
    }
    job_free(job);
}

void job_send(struct job *job, struct host *host, bool if_room, const struct channel_handlers *handlers)
{
    const struct side_call *side;

    job_withdraw(job);
    job->state = JOB_SENT;
    job->address = host->presence.address;
    job->sent_us = host->chosen_us = monotonic_us();
    memcpy(job->host_name, host->presence.audience, sizeof job->host_name);
    memcpy(job->cgroup, host->presence.cgroup, sizeof job->cgroup);
    job->places = summary_needs_room(&job->summary) ? (int64_t)job->summary.part_count : 0;
    job->is_undecided = if_room;
    job->ticket.share->running += (size_t)job->places;
    host->mine += job->places;
    host->undecided += job->is_undecided;
    host->opening += job->summary.action == ACTION_OPEN;

    job->channel = channel_open(job->set->hosts->channels, job->address, handlers, job);
    remote_send(job->channel, if_room ? MESSAGE_CALL_IF_ROOM : MESSAGE_CALL, 0, job->call.method, job->call.params);
    TAILQ_FOREACH(side, &job->side_calls, link)
        remote_send(job->channel, MESSAGE_SIDE_CALL, side->number, side->method, side->params);
    if (job->client->lines->has_ended)
        job_end_input(job);
}

void job_pass_notification(struct job *job, struct text line)
{
    bool only_starts = text_starts(line, NOTIFICATION_START "starting\"");

    if (!text_starts(line, NOTIFICATION_START))
        return;
    job->is_starting = true;
    job->has_started |= !only_starts;
    note_decided(job);
    job->ticket.share->is_proven = true;
    drop_call(job);
    if (!only_starts || job->client->announces)
        client_notify(job->client, line);
    if (client_is_congested(job->client))
        channel_pause(job->channel, true);
}

void job_pass_side_answer(struct job *job, struct text answer)
{
    int64_t number = remote_take_id(&answer);
    struct side_call *side;

    TAILQ_FOREACH(side, &job->side_calls, link)
        if (side->number == number)
            break;
    if (!side)
        return;
    if (side->id)
        client_answer(job->client, side->id, answer);
    side_call_free(job, side);
}

static bool is_for(const struct job *job, const char *run)
{
    const struct summary *summary = &job->summary;

    if (*summary->command)
        return strncmp(run, summary->command, strlen(summary->command)) == 0;
    return strcmp(run, summary->parts[0].id) == 0 || (summary->part_count > 1 && !strcmp(run, summary->parts[1].id));
}

/* Of two calls with one envelope, the first has the run. Of two that attach, the second has taken it over. */
struct job *job_find(const struct jobs *set, const struct client *client, const char *run)
{
    struct job *job, *found = NULL;

    if (!client) {
        TAILQ_FOREACH(job, &set->all, link)
            if (is_for(job, run))
                break;
        return job;
    }
    LIST_FOREACH(job, &client->jobs, client_link) {
        if (is_for(job, run) && *job->summary.command)
            return job;
        found = is_for(job, run) ? job : found;
    }
    return found;
}

int job_add_side_call(struct job *job, const char *id, const char *method, struct json_object *params,
                      struct error *error)
{
    size_t bytes;

    json_text(params, &bytes);
    if (bytes > SIDE_CALL_MAX_BYTES)
        return error_set(error, REASON_TOO_LARGE, "params.data: one call takes 1 MiB at most");
    if (job->side_count >= MAX_SIDE_CALLS && (id || job->is_cancelled))
        return error_set(error, REASON_BUSY, "%d calls about this run are unanswered; wait for their answers",
                         MAX_SIDE_CALLS);
    /* A running program's stdin is not refused for what its key has in the queue. */
    bytes = job->is_starting && job->side_count == 0 ? 0 : bytes;
    if (charge(job, bytes, error) < 0)
        return -1;
    struct side_call *side = must(malloc(sizeof *side));
    *side = (struct side_call){ .number = ++job->last_side_number,
                                .id = id ? must(strdup(id)) : NULL,
                                .method = must(strdup(method)),
                                .params = json_object_get(params),
                                .bytes = bytes };
    TAILQ_INSERT_TAIL(&job->side_calls, side, link);
    job->side_count++;
    if (job->channel)
        remote_send(job->channel, MESSAGE_SIDE_CALL, side->number, method, params);
    return 0;
}

void job_end_input(struct job *job)
{
    if (job->channel)
        channel_write(job->channel, MESSAGE_END_OF_INPUT, text_of(""));
}
