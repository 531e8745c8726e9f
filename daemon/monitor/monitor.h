/*
 * The monitor: the process that was started, and the only one that keeps root. It serves the core's requests, takes the
 * signals, reads the configuration, and never waits for the core.
 */
#pragma once

#include "daemon/monitor/host/host.h"

struct monitor_setup {
    const struct options *options;
    struct config *config;
    struct host *host;
    pid_t core;
    int channel;  /* the main one */
    int snapshot; /* through which a reload reaches the core */
};

/* Blocks the signals that the monitor will take, in the core too. */
void monitor_block_signals(void);

/* Returns once the core and every sandbox are gone: -1 unless the core ended in order. */
int monitor_run(const struct monitor_setup *setup);
