/* A sandbox as the core sees it: asked of the monitor, and ours to use once the monitor has checked it. */
#pragma once

#include "daemon/core/sandbox/usage.h"
#include "proto/base/events.h"
#include "proto/messages/monitor.h"
#include "proto/wire/request.h"

/* What every sandbox comes from. */
struct sandbox_source {
    struct event_base *base;
    int monitor; /* the main channel */
    const struct cgroup_folders *cgroups;
};

/* These are called from the event loop only, never from within a sandbox_ function. Each may close the sandbox. */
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
};

struct sandbox {
    const struct sandbox_source *source;
    const struct sandbox_listener *listener;
    void *owner;
    int monitor; /* this sandbox's channel */
    struct event *notices, *reports;

    struct sandbox_spec *spec; /* only spec_size() bytes of it */
    struct hosts_request *hosts;
    struct prepare_request prepare;
    bool parked;
    bool built_ahead; /* it was parked before its command came */

    uint64_t serial, checked_us;
    int ends[HANDOVER_COUNT]; /* the owner may take the pipes */
    struct ready *measured, *proxy_measured;
    struct gone_notice gone; /* its type is 0 until it has come */
};

/* Asks the monitor to build one, under that key's grant. */
struct sandbox *sandbox_open(const struct sandbox_source *source, const struct sandbox_spec *spec, const char *key_id,
                             struct error *error);

/* Whatever still runs in it is killed, and the monitor clears up. */
void sandbox_close(struct sandbox *sandbox);

void sandbox_adopt(struct sandbox *sandbox, const struct sandbox_listener *listener, void *owner);

/* Has its limits set and its controls measured. One that has `waited` and fails is replaced, once, unseen. */
void sandbox_prepare(struct sandbox *sandbox, const char *key_id, const struct scope *scope,
                     const struct limits *limits, bool waited);

/* To the supervisor. One that cannot be told is dying, and `gone` will say so. */
void sandbox_send(struct sandbox *sandbox, const void *message, size_t size);
void sandbox_ignore_reports(struct sandbox *sandbox);

/* The monitor ends what is inside, then or now, and leaves the launcher to hand on the last output. */
void sandbox_kill_in(struct sandbox *sandbox, uint64_t ms);
void sandbox_kill(struct sandbox *sandbox);

/* Whether the ends of stdout and stderr were the workload's, and not the launcher's death. */
bool sandbox_output_is_whole(const struct sandbox *sandbox);

/* Whether its proxy may still be counting traffic, as it may until `gone`. */
bool sandbox_proxy_may_live(const struct sandbox *sandbox);

uint64_t sandbox_usage(const struct sandbox *sandbox, enum cgroup_figure figure);
