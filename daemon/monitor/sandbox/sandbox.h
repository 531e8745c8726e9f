/* A sandbox as the monitor holds it, and its end: killing it, seeing it dead, and clearing up after it. */
#pragma once

#include "daemon/monitor/host/removals.h"
#include "daemon/monitor/host/system_tree.h"
#include "daemon/monitor/sandbox/inspector.h"
#include "daemon/monitor/sandbox/phase.h"
#include "daemon/monitor/sandbox/proxy.h"
#include "daemon/monitor/shares/shares.h"
#include "proto/base/events.h"

#include <sys/queue.h>

struct sandboxes {
    struct event_base *base;
    struct host *host;
    const struct config *config;
    bool no_cgroup;
    LIST_HEAD(, sandbox) all;
    size_t in_use; /* the runs and sessions that the core has not given up */
    bool stopping;
    struct event *core_misbehaved; /* made active for a request that no honest core would send */
    struct shares shares;
    struct system_trees trees;
    struct removals removals;
    struct inspector inspector;
    size_t awaited; /* the runs that have their limits, and are not yet handed over */
};

struct sandbox {
    LIST_ENTRY(sandbox) link;
    struct sandboxes *set;

    /* What the core has asked for. */
    int core; /* the channel; -1 once the core has given the sandbox up */
    enum phase phase;
    struct sandbox_spec *spec;
    struct hosts_request *hosts;
    struct prepare_request prepare;

    /* What has been built. */
    struct family family;
    struct system_tree *tree;
    uint64_t tree_round; /* that it waits for, or 0 */
    struct proxy proxy;
    int network;              /* its namespace, if that may serve again; or -1 */
    int ends[HANDOVER_COUNT]; /* ours until they are handed over */
    struct ready *measured;   /* its READY, while the proxy starts or the inspector looks */
    bool has_used_network, wants_rebuilding;
    bool is_awaited, parked, refused;
    bool died_unseen; /* before its PARKED was read, and it has not said why */
    uint64_t checked_us;
    uint64_t killed_us; /* when its supervisor was, or 0 */
    struct gone_notice gone;
    struct member member;

    /* Of a session. Its commands stay for as long as their cgroups do. */
    int door; /* -1 once the core has given it up */
    LIST_HEAD(, sandbox) commands;
    uint32_t command_count;
    struct event *freezing; /* writes the freezer's state again; NULL if it was never paused */
    unsigned freezing_pause_ms;
    bool owes_frozen; /* the answer to FREEZE */

    /* Of a command. */
    struct sandbox *session;
    LIST_ENTRY(sandbox) sibling;

    bool is_being_removed;
    unsigned attempts; /* at claiming ids, and in the end at removing its cgroup */
    struct event *requests, *reports, *proxy_report, *death;
    struct event *id_retry, *ready_timeout, *deadline, *clear_up;
};

/* Takes the core's channel. */
struct sandbox *sandbox_new(struct sandboxes *set, int core);

void sandbox_adopt_command(struct sandbox *session, struct sandbox *command);

/* Frees those that the core has given up and that have no process left. Returns how many others there are. */
uint32_t sandbox_clear_commands(struct sandbox *session);

/* Sends one notice. The channel has room for all that an honest core gives rise to. */
int sandbox_notify(const struct sandbox *sandbox, const void *notice, size_t size, const struct passed_fds *passed);

/* Ends a sandbox that has not been handed over, and tells the core why. */
void sandbox_refuse(struct sandbox *sandbox, const struct error *error);

/* From the hand-over on: closes our ends, starts the backstop, and tells the core when everything inside is dead. */
void sandbox_watch(struct sandbox *sandbox, uint64_t checked_us);
void sandbox_kill_at(struct sandbox *sandbox, uint64_t deadline_us);

/* For the shares: ends a sandbox for the memory that its key holds. */
void sandbox_end_for_memory(void *context);

/* For the removals. */
void sandbox_note_removal(void *context, int errnum);

/* The core wants no more of it. It frees itself once its processes and its cgroup are gone. */
void sandbox_abandon(struct sandbox *sandbox);

/* Abandons every one, and kills it at once. */
void sandboxes_destroy(struct sandboxes *set);
/* For a `struct sandboxes`, after a reload. */
void sandboxes_renew_secrets(void *context);
void sandboxes_note_reaped(struct sandboxes *set, pid_t child);
