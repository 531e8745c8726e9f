/* A client's signed call, from its arrival to its one answer: what it holds, and what passes while a host has it. */
#pragma once

#include "fleet/gateway/client.h"
#include "fleet/gateway/copy.h"
#include "fleet/gateway/queue.h"
#include "fleet/net/claim.h"
#include "proto/messages/report.h"

struct jobs {
    struct bus *bus;
    struct hosts *hosts;
    struct locator *locator;
    struct copies *copies;
    struct queue queue;
    TAILQ_HEAD(, job) all;      /* oldest first */
    TAILQ_HEAD(, job) unplaced; /* those that need no place, and wait to learn their host */
    size_t count;
    uint64_t started_us, last_number, held_bytes;
    uint64_t outcomes[OUTCOME_COUNT];
    struct event *wake;
    bool is_draining;
};

enum job_state {
    JOB_NEW,
    JOB_QUEUED,
    JOB_UNPLACED,
    JOB_SENT,
    JOB_LOOKING, /* at its claim */
    JOB_SURVEYING,
};

struct job {
    TAILQ_ENTRY(job) link, unplaced_link;
    LIST_ENTRY(job) client_link;
    struct jobs *set;
    struct client *client;
    uint64_t number, arrived_us;
    char *id;         /* of the client's call, as JSON text */
    struct call call; /* dropped once a host has started it */
    size_t bytes;
    struct summary summary;
    enum job_state state;
    struct ticket ticket;
    bool is_run, is_cancelled;

    /* Where it should go */
    struct location *session, *images[2];
    uint64_t located_since_us, copy_target;
    char pinned[SHA256_HEX_BYTES]; /* the key of the only host that can answer, or empty */
    bool is_pinned_by_claim, is_overdue, has_relocated;
    bool may_have_run; /* through this very call, on a channel that broke */
    unsigned tries;
    struct claim claim;
    struct error busy; /* what it is refused with, unless its claim shows that it has run */
    struct survey *survey;

    /* Where it is */
    struct channel *channel;
    uint64_t address, sent_us;
    char host_name[AUDIENCE_MAX_BYTES + 1], cgroup[8];
    int64_t places;
    bool is_undecided, is_starting, has_started;
    TAILQ_HEAD(, side_call) side_calls;
    size_t side_count;
    int64_t last_side_number;
};

/* Takes call->message. Refuses the call and returns NULL if it is malformed, or if the gateway holds too much. */
struct job *job_new(struct jobs *set, struct client *client, struct call *call, size_t bytes);
void job_free(struct job *job);

/* Each answers the client and frees the job. */
void job_pass_answer(struct job *job, struct text answer, int reason);
void job_refuse(struct job *job, const struct error *error);
void job_report_lost(struct job *job);

/* Takes it out of the queue, or away from its host. */
void job_withdraw(struct job *job);
void job_send(struct job *job, struct host *host, bool if_room, const struct channel_handlers *handlers);
void job_pass_notification(struct job *job, struct text line);
void job_pass_side_answer(struct job *job, struct text answer);

/* A client's own job for that run, or with no client, anyone's. */
struct job *job_find(const struct jobs *set, const struct client *client, const char *run);
/* With no `id`, nobody gets the answer. It is sent again if the job moves to another host. */
int job_add_side_call(struct job *job, const char *id, const char *method, struct json_object *params,
                      struct error *error);
void job_end_input(struct job *job);
