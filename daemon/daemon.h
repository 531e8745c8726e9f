/* The state that the daemon's parts share. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/histogram.h"
#include "daemon/host/host.h"
#include "proto/base/events.h"
#include "proto/messages/report.h"

#include <sys/queue.h>

struct options {
    char *socket, *config_dir, *state_dir;
    bool no_cgroup, check_config;
};

struct counters {
    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t refusals[REASON_COUNT];
    struct histogram launch, queue_wait;
    bool reload_failed;
};

struct daemon {
    struct event_base *base;
    struct options options;
    struct config *config;
    struct host host;
    char *own_audience; /* used unless the settings give one */
    struct private_key receipt_key;
    uint64_t started_us;
    bool draining;
    struct counters counters;

    struct connections *connections;
    struct scheduler *scheduler;
    struct pool *pool;
    struct ledger *ledger;
    struct audit *audit;
    TAILQ_HEAD(, run) runs; /* from admission to answer */
    LIST_HEAD(, box) boxes; /* from spawn until nothing of them is left */
};

static inline const char *daemon_audience(const struct daemon *daemon)
{
    return daemon->config->settings.audience ? daemon->config->settings.audience : daemon->own_audience;
}
