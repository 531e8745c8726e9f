/*
 * What the daemon's core and its monitor say to each other. Every message has one exact size: for LAUNCH, that which
 * its number of folders gives.
 *
 * They share a main channel. For each sandbox the core makes another, and sends one end with REQUEST_NEW_SANDBOX. On it
 * go LAUNCH, in mode `proxy` ALLOW_HOSTS, and PREPARE; then, once NOTICE_CHECKED has come, any number of KILL_AT. The
 * core gives a sandbox up by closing its channel. A command of a session has a channel too, with JOIN in place of
 * LAUNCH.
 */
#pragma once

#include "proto/base/error.h"
#include "proto/messages/plan.h"
#include "proto/messages/proxy.h"
#include "proto/messages/report.h"
#include "proto/scope/secret.h"

#include <inttypes.h>

#define KEY_ID_BYTES 65    /* with the NUL */
#define RUNS_CGROUP "runs" /* in the daemon's home: it holds every run's cgroup, and no process of the daemon */
#define RUN_CGROUP_FORMAT RUNS_CGROUP "/run-%" PRIu64

/* How long after its wall limit a sandbox is killed from outside, and how long sending its files may take. */
#define BACKSTOP_MS 3000
#define COLLECT_MS 30000
/* The monitor's own deadline assumes that the clock starts this soon after its check. */
#define RELEASE_MS 50

enum request_type {
    /* On the main channel. They are only their type. */
    REQUEST_STARTED,     /* the core is confined, and waits to serve */
    REQUEST_ALIVE,       /* its loop is turning; for the service manager's watchdog */
    REQUEST_RELOADED,    /* it has dealt with the outcome of a reload */
    REQUEST_NEW_SANDBOX, /* with that sandbox's channel */
    /* On a sandbox's channel. */
    REQUEST_LAUNCH,
    REQUEST_ALLOW_HOSTS,
    REQUEST_PREPARE,
    REQUEST_KILL_AT,
    REQUEST_JOIN,
    REQUEST_FREEZE, /* these two are only their type, and only for a session */
    REQUEST_THAW,
    REQUEST_NEW_PAIR, /* on the main channel, with the channels of two sandboxes to join by pipes */
    REQUEST_TYPE_COUNT
};

struct launch_request {
    uint32_t type;
    uint32_t is_all_new;       /* it is to have no part of an earlier sandbox */
    char key_id[KEY_ID_BYTES]; /* whose grant allows it */
    struct sandbox_spec spec;
};

static inline size_t launch_request_size(const struct launch_request *request)
{
    return offsetof(struct launch_request, spec) + spec_size(&request->spec);
}

struct join_request {
    uint32_t type, padding;
    uint64_t session; /* its serial */
};

struct hosts_request {
    uint32_t type, count;
    struct destination rules[SCOPE_MAX_HOSTS];
    uint32_t secret_count;
    struct secret_use secrets[SCOPE_MAX_SECRETS];
};

/* Has the limits set and every control measured. */
struct prepare_request {
    uint32_t type;
    uint32_t built_ahead;
    char key_id[KEY_ID_BYTES]; /* of the run, which may be another's than the one it was launched for */
    struct limits limits;
};

/* Replaces the sandbox's deadline, within a bound that the monitor has set. */
struct kill_request {
    uint32_t type, padding;
    uint64_t deadline_us; /* CLOCK_MONOTONIC; 0 is at once */
};

union request_message {
    uint32_t type;
    struct launch_request launch;
    struct join_request join;
    struct hosts_request hosts;
    struct prepare_request prepare;
    struct kill_request kill;
};

enum notice_type {
    /* On the main channel. */
    NOTICE_SERVE,         /* the answer to STARTED: the core has been seen in /proc to be confined */
    NOTICE_RELOADING,     /* one of the next two follows, once the folder has been read */
    NOTICE_RELOADED,      /* the file that the two share holds the configuration in force, and how the reload went */
    NOTICE_RELOAD_FAILED, /* that file could not be written */
    NOTICE_STOP,
    /* On a sandbox's channel. */
    NOTICE_PARKED,  /* only if PREPARE has not come yet */
    NOTICE_REFUSED, /* the last word on a sandbox that is not handed over */
    NOTICE_CHECKED, /* with the descriptors of `enum handover` */
    NOTICE_GONE,    /* after CHECKED: every process inside is dead, and so are its proxy and sweeper */
    NOTICE_FROZEN,  /* the one answer to FREEZE: it is done, or THAW has come */
};

struct refusal_notice {
    uint32_t type;
    uint32_t wants_rebuilding; /* the fault may be that of a used network namespace */
    struct error error;
};

/* HANDOVER_PROXY_STATS comes only in mode `proxy`. */
enum handover {
    HANDOVER_STDIN,
    HANDOVER_STDOUT,
    HANDOVER_STDERR,
    HANDOVER_TASK,
    HANDOVER_CHANNEL,
    HANDOVER_FLUSHED,
    HANDOVER_PROXY_STATS,
    HANDOVER_COUNT
};

struct checked_notice {
    uint32_t type, padding;
    uint64_t serial;     /* names its cgroup */
    uint64_t checked_us; /* CLOCK_MONOTONIC */
    struct ready sandbox, proxy;
};

struct gone_notice {
    uint32_t type;
    uint32_t expired;    /* the monitor killed it at its deadline */
    uint32_t overloaded; /* the monitor killed it because the sandboxes together held too much memory */
    uint32_t proxy_died; /* before the monitor killed it */
};

union notice {
    uint32_t type;
    struct refusal_notice refusal;
    struct checked_notice checked;
    struct gone_notice gone;
};

_Static_assert(HANDOVER_COUNT <= CHANNEL_MAX_FDS, "a sandbox is handed over in one message");
