/*
 * SIGHUP. The folder is read on a thread, and the monitor's own copy of the configuration then changes at once,
 * whatever the core does. The core is told of one outcome at a time, so that the snapshot is never written while it is
 * read.
 */
#pragma once

#include "daemon/common/chore.h"
#include "daemon/config/config.h"
#include "daemon/monitor/host/guard.h"
#include "daemon/monitor/sandbox/phase.h"

struct reloader {
    const struct options *options;
    struct config *config;
    struct guard *guard;
    int channel, snapshot;
    enum phase *phase;              /* the main channel's */
    void (*changed)(void *context); /* before the core is told */
    void *context;

    bool announced; /* the core waits for an outcome */
    bool untold;    /* it has yet to hear of the last one */
    bool reading;
    bool again; /* another signal came meanwhile */
    struct chore chore;
    struct {
        uint64_t began_us;
        struct config *config; /* NULL if it does not load */
        struct guard guard;
        struct error error;
        bool *kept_keys;
        struct secrets secrets;
    } read;
};

/* The first eight fields are already filled in. */
void reloader_init(struct reloader *reloader, struct event_base *base);
void reloader_clear(struct reloader *reloader);

/* Any mistake in the folder keeps the old configuration, less any removed key, with the new secrets. */
void reloader_load(struct reloader *reloader);

/* Tells the core whatever it is due to hear and ready for. */
void reloader_catch_up(struct reloader *reloader);
