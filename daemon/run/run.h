/* One admitted request, from the queue to its one answer. */
#pragma once

#include "daemon/admission/admit.h"
#include "daemon/rpc/reply.h"
#include "daemon/run/feeder.h"
#include "daemon/run/gather.h"
#include "daemon/sandbox/box.h"
#include "proto/base/timestamp.h"

enum run_state {
    RUN_QUEUED,
    RUN_STARTING,   /* its sandbox is being built and measured; the task has not left the daemon */
    RUN_ACTIVE,     /* released */
    RUN_STOPPING,   /* the supervisor has been told to stop, or killed */
    RUN_COLLECTING, /* the verdict is in and files follow */
    RUN_FLUSHING,   /* every process inside is dead, and the launcher is handing on the last output */
};

struct stream {
    struct run *run;
    const char *name;
    int fd;
    struct event *readable;
    struct evbuffer *kept; /* unless it is streamed */
    struct digest digest;
};

struct run {
    TAILQ_ENTRY(run) link, queue_link;
    LIST_ENTRY(run) connection_link;
    struct daemon *daemon;
    struct connection *connection; /* NULL once the client has gone */
    struct call call;
    uid_t peer_uid;
    struct admitted admitted;
    char program[64]; /* argv[0], cut and made printable */
    struct ledger_entry *entry;
    struct share *share;
    uint64_t waiting_bytes; /* what it takes of the queue's memory */

    enum run_state state;
    struct sandbox_spec *spec;
    struct box *box;
    bool from_pool, built_ahead; /* one from the pool may still have been building */
    struct event *timer;
    uint64_t admitted_us, started_us, released_us;
    char released_at[TIMESTAMP_BYTES];

    struct feeder task, input;
    struct call input_call; /* the outstanding stdin call */
    struct digest input_digest;
    struct stream streams[2];
    uint64_t output_bytes;
    bool output_overflowed;

    enum killer stopped_by; /* who asked for the stop or the kill, if anyone */
    bool distrusted;        /* its supervisor broke the protocol, so no verdict from it counts */
    struct ready *measured; /* from release */
    struct verdict verdict; /* its type is 0 until one has come */
    struct gather gather;
};

static inline bool run_is_released(const struct run *run)
{
    return run->state >= RUN_ACTIVE;
}

/* run.c: the beginning and the two ends. The ends free the run. */
void run_request(struct call *call, struct json_object *envelope);
void run_refuse(struct run *run, const struct error *error);
void run_finish(struct run *run);
void run_abandon(struct run *run);

/* machine.c: everything in between. Either may end the run. */
void run_start(struct run *run);
void run_stop(struct run *run, enum killer by);
void run_on_timer(evutil_socket_t fd, short kinds, void *run);

/* release.c: the one place where a task leaves the daemon. */
int run_release(struct run *run, const struct ready *ready, struct error *error);

/* input.c */
void input_init(struct run *run);
int input_offer(struct run *run, const struct call *call, const struct bytes *data, bool eof, struct error *error);
void input_end(struct run *run);
void input_clear(struct run *run);

/* output.c */
void output_start(struct run *run);
void output_resume(struct run *run);
bool output_is_over(const struct run *run);
void output_clear(struct run *run);
