/* What the core holds of a session, and of all of them together. */
#pragma once

#include "daemon/core/audit/audit.h"
#include "daemon/core/capacity/scheduler.h"
#include "daemon/core/command/command.h"
#include "daemon/core/image/lease.h"

#include <sys/queue.h>

enum session_state {
    SESSION_QUEUED, /* behind its key's other openings */
    SESSION_OPENING,
    SESSION_RUNNING,
    SESSION_PAUSING,
    SESSION_PAUSED,
    SESSION_STOPPED, /* it has its disk, and no sandbox */
    SESSION_RESUMING,
    SESSION_CLOSING, /* or stopping, by its reason */
    SESSION_ENDED,
};

enum session_reason {
    END_CLOSED,
    END_EXPIRED,
    END_OPERATOR,
    END_REVOCATION,
    END_SHUTDOWN, /* from here on, a session with a disk only stops */
    END_OVERLOAD,
    END_LOST,
    END_COUNT
};

/* A command's place in its session, from admission to answer. */
struct session_member {
    TAILQ_ENTRY(session_member) link;
    struct session *session; /* NULL for a run of its own */
    struct command *command;
    bool waits;     /* it holds no running place once it is released */
    int layer_pipe; /* a snapshot's, to its job, until the session is frozen */
};

/* The end of a session's receipts so far. */
struct session_chain {
    uint64_t length;
    char digest[SHA256_HEX_BYTES];
    struct audit_place place; /* of the last one that the log took */
};

struct session {
    TAILQ_ENTRY(session) link;
    struct sessions *set;
    uint64_t number; /* in order of opening, from 1 */
    enum session_state state;
    enum session_reason reason; /* from SESSION_CLOSING on */
    char name[SESSION_NAME_MAX_BYTES + 1];

    struct admitted opening; /* its id, key, scope and defaults. The request goes when the session ends */
    struct cpu_hold cpus;
    struct lease lease;
    struct replay_entry *entry; /* of the opening, until that is on record */
    int64_t opened_at, expires_at;
    uint64_t opened_us, expires_us;
    int64_t pauses_at;
    struct event *pause_timer; /* NULL unless it is to pause by itself */
    struct event *timer;       /* for its expiry, and then for each step of closing */

    struct sandbox *sandbox;
    struct sandbox *spare; /* built ahead for the next command */
    struct event *spare_timer;
    uint64_t last_release_us, last_answer_us;
    bool is_hurried; /* its latest command came straight after an answer */

    TAILQ_HEAD(, session_member) members;
    struct session_member *snapshot; /* the one that is being made. No other member starts meanwhile */
    uint64_t released;
    uint32_t unfinished; /* of those, how many have no receipt yet */
    uint32_t waiting;    /* members that wait, and results that are kept for it */
    struct session_chain chain;
    struct json_object *closing; /* the answer to `close`, once it has ended */
};

TAILQ_HEAD(session_list, session);

/* Each is called from the event loop. */
struct session_listener {
    /* It is open. The listener takes `answer`. */
    void (*opened)(void *context, struct session *session, struct json_object *answer);
    /* It has not opened, and is about to be freed; or it has not resumed. */
    void (*refused)(void *context, struct session *session, const struct error *error);
    /* It is now paused, stopped or resumed, or has ended. */
    void (*changed)(void *context, struct session *session);
};

struct sessions {
    const struct admission *admission;
    struct audit *audit;
    const struct sandbox_source *source;
    const struct session_listener *listener;
    void *context;
    struct catalog *catalog;
    struct scheduler *scheduler;

    struct session_list open, ended; /* the oldest come first */
    uint32_t open_count, paused_count, stopped_count, ended_count;
    uint64_t opened, ends[END_COUNT];
};

extern const char *const session_reason_names[END_COUNT];

const char *session_key(const struct session *session);
uint64_t session_left_ms(const struct session *session);
bool session_is_paused(const struct session *session);

/* Whether it has ended or is about to, and not merely to stop. */
bool session_is_ending(const struct session *session);

/* Refuses by name unless the session takes commands, or, with `paused_will_do`, unless it is open. */
int session_require_running(const struct session *session, bool paused_will_do, struct error *error);
