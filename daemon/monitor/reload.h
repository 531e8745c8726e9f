/*
 * SIGHUP. The monitor's own copy of the configuration changes at once, whatever the core does. The core is told of one
 * outcome at a time, so that the snapshot is never written while it is read.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/monitor/host/guard.h"
#include "daemon/monitor/sandbox/phase.h"

struct reloader {
    const struct options *options;
    struct config *config;
    struct guard *guard;
    int channel, snapshot;

    bool untold; /* the core has yet to hear of the last reload */
};

/* `phase` is the main channel's. Any mistake in the folder keeps the old configuration, less any removed key. */
void reloader_load(struct reloader *reloader, enum phase *phase);

/* The core has dealt with one outcome, and may be told of the next. */
void reloader_catch_up(struct reloader *reloader, enum phase *phase);
