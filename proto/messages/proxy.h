/*
 * What the daemon and a run's proxy agree on. The daemon sends a plan; the proxy answers READY or FAILED (report.h),
 * closes the channel, and from then on only keeps its stats in shared memory, which outlasts it however it ends.
 */
#pragma once

#include "proto/messages/channel.h"
#include "proto/scope/destination.h"
#include "proto/scope/scope.h"

#define PROXY_PROGRAM "sallyport-proxy"
#define PROXY_PORT 3128 /* on the sandbox's loopback */
#define PROXY_URL "http://127.0.0.1:3128"

/* FD_CHANNEL, FD_DAEMON and FD_PROGRAM are as for a launcher. */
enum { FD_PROXY_LISTENER = FD_TASK, FD_PROXY_STATS = FD_FLUSHED };

struct proxy_plan {
    uint32_t type, version;
    uint32_t id; /* the uid and gid to take; 0 under a daemon without root */
    uint32_t rule_count;
    uint64_t idle_ms;
    struct destination rules[SCOPE_MAX_HOSTS]; /* only those in use are sent */
};

static inline size_t proxy_plan_size(const struct proxy_plan *plan)
{
    return offsetof(struct proxy_plan, rules) + plan->rule_count * sizeof *plan->rules;
}

enum ruling {
    RULING_ALLOWED,
    RULING_NO_RULE,
    RULING_ADDRESS,  /* the name is allowed, but it led to no address that is */
    RULING_TLS_NAME, /* a ClientHello gave this name in a tunnel to another host */
    RULING_COUNT
};

struct traffic {
    uint64_t count, failed; /* requests and tunnels; those of them that found no server */
    uint64_t sent_bytes, received_bytes;
};

struct stats_entry {
    struct traffic traffic;
    struct destination destination;
    struct address refused; /* with RULING_ADDRESS */
    uint16_t ruling;
};

#define STATS_MAX_ENTRIES 256

struct stats_list {
    uint64_t count;
    struct traffic unlisted; /* the sum of whatever found no room */
    struct stats_entry entries[STATS_MAX_ENTRIES];
};

/* Two lists, so that a flood of denials cannot crowd out what was reached. */
struct proxy_stats {
    uint64_t malformed;
    struct stats_list allowed, denied;
};
