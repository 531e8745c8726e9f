/* A sandbox as the core sees it: asked of the monitor, and ours to use once the monitor has checked it. */
#pragma once

#include "daemon/core/sandbox/usage.h"
#include "proto/base/events.h"
#include "proto/messages/monitor.h"
#include "proto/messages/proxy.h"
#include "proto/wire/request.h"

/* What every sandbox comes from. */
struct sandbox_source {
    struct event_base *base;
    int monitor; /* the main channel */
    const struct cgroup_folders *cgroups;
};

/* Only `frozen` may be called from within a sandbox_ function. Each may close the sandbox. */
struct sandbox_listener {
    /* Until it is checked. `parked` may be NULL. */
    void (*parked)(void *owner);
    void (*refused)(void *owner, const struct error *error);
    /* Every control is measured and the monitor's check has passed: `ends` and `measured` are there. */
    void (*checked)(void *owner);
    /* Afterwards. `report` is NULL, and the last, if the supervisor has hung up or sent something malformed. */
    void (*report)(void *owner, const union report *report, size_t size);
    /* Every process inside is dead, and so is the proxy. */
    void (*gone)(void *owner);
    void (*frozen)(void *owner); /* only for a session */
};

struct sandbox {
    const struct sandbox_source *source;
    const struct sandbox_listener *listener;
    void *owner;
    const struct sandbox *session; /* of a command, which must be closed first */
    int monitor;                   /* this sandbox's channel */
    struct event *notices, *reports;

    struct sandbox_spec *spec; /* only spec_size() bytes of it */
    struct hosts_request *hosts;
    struct prepare_request prepare;
    bool is_all_new, parked;
    unsigned overtakings;
    bool built_ahead; /* it was parked before its command came */

    uint64_t serial, checked_us;
    int ends[HANDOVER_COUNT]; /* the owner may take the pipes */
    struct ready *measured, *proxy_measured;
    struct proxy_stats *traffic_before; /* the session's, when the command was checked */
    /* What the monitor has yet to be told, if its channel was full. */
    bool kill_is_owed, wants_frozen, is_frozen;
    bool awaits_frozen; /* each FREEZE gets one notice */
    uint64_t kill_at_us;
    struct event *writable;

    struct gone_notice gone; /* its type is 0 until it has come */
};

/* Asks the monitor to build one, under that key's grant. */
struct sandbox *sandbox_open(const struct sandbox_source *source, const struct sandbox_spec *spec, const char *key_id,
                             struct error *error);

/* The same for one that no run waits for yet. */
struct sandbox *sandbox_open_spare(const struct sandbox_source *source, const struct sandbox_spec *spec,
                                   const char *key_id, bool will_wait);

/* The same for two, each of whose stdout is the other's stdin. */
int sandbox_open_pair(const struct sandbox_source *source, const struct sandbox_spec specs[2], const char *key_id,
                      struct sandbox *out[2], struct error *error);

/* The same for a command of that session. */
struct sandbox *sandbox_open_within(const struct sandbox *session, struct error *error);

/* Whatever still runs in it is killed, and the monitor clears up. */
void sandbox_close(struct sandbox *sandbox);

void sandbox_adopt(struct sandbox *sandbox, const struct sandbox_listener *listener, void *owner);

/* Has its limits set and its controls measured. One that has `waited` and fails is replaced, once, unseen. */
void sandbox_prepare(struct sandbox *sandbox, const char *key_id, const struct scope *scope,
                     const struct limits *limits, bool waited);

/* To the supervisor. One that cannot be told is dying, and `gone` will say so. */
void sandbox_send(struct sandbox *sandbox, const void *message, size_t size);
/* Has a frozen session's supervisor write its changes to the pipe. */
void sandbox_send_snapshot(struct sandbox *sandbox, int pipe);
/* For a session, which has no task. */
void sandbox_close_streams(struct sandbox *sandbox);

/* For a session. `frozen` follows a freeze, unless it is thawed first. */
void sandbox_freeze(struct sandbox *sandbox, bool frozen);

/* The run or session that it is, or is a part of. */
static inline const struct sandbox *sandbox_head(const struct sandbox *sandbox)
{
    return sandbox->session ? sandbox->session : sandbox;
}

/* What its proxy has counted so far, for the caller to free. NULL if that cannot be read. */
struct proxy_stats *sandbox_read_traffic(const struct sandbox *sandbox);

void sandbox_ignore_reports(struct sandbox *sandbox);

/* The monitor ends what is inside, then or now, and leaves the launcher to hand on the last output. */
void sandbox_kill_in(struct sandbox *sandbox, uint64_t ms);
void sandbox_kill(struct sandbox *sandbox);

/* Whether the ends of stdout and stderr were the workload's, and not the launcher's death. */
bool sandbox_output_is_whole(const struct sandbox *sandbox);

/* Whether its proxy may still be counting traffic, or its sweeper be at work, as they may until `gone`. */
bool sandbox_helpers_may_live(const struct sandbox *sandbox);

uint64_t sandbox_usage(const struct sandbox *sandbox, enum cgroup_figure figure);

/* A result's `controls`. */
struct json_object *sandbox_controls(const struct sandbox *sandbox);
/* Adds `unmatched`, if a pattern to hide or protect matched nothing. */
void sandbox_put_unmatched(const struct sandbox *sandbox, struct json_object *answer);
