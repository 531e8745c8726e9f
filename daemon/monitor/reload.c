#include "daemon/monitor/reload.h"

#include "daemon/config/load.h"
#include "daemon/config/snapshot.h"

static void announce(const struct reloader *reloader, enum phase *phase)
{
    const uint32_t reloading = NOTICE_RELOADING;

    *phase = PHASE_RELOADING;
    channel_send_now(reloader->channel, &reloading, sizeof reloading, NULL);
}

static void send_outcome(struct reloader *reloader)
{
    const uint32_t reloaded = NOTICE_RELOADED;
    struct refusal_notice failure = { NOTICE_RELOAD_FAILED };

    reloader->untold = false;
    if (snapshot_write(reloader->snapshot, reloader->config) == 0) {
        channel_send_now(reloader->channel, &reloaded, sizeof reloaded, NULL);
        return;
    }
    error_invalid(&failure.error, "cannot pass the configuration on: %s", strerror(errno));
    channel_send_now(reloader->channel, &failure, sizeof failure, NULL);
}

void reloader_load(struct reloader *reloader, enum phase *phase)
{
    bool core_listens = *phase == PHASE_SERVING;
    uint64_t began_us = monotonic_us();
    struct config *config = reloader->config;

    if (core_listens)
        announce(reloader, phase);
    struct config *newer = config_load(reloader->options->config_dir, &config->reload_error);
    if (newer && guard_survey(reloader->guard, reloader->options, &config->reload_error) == 0) {
        config_replace(config, newer);
    } else {
        config_free(newer);
        config_drop_removed_keys(config, reloader->options->config_dir);
        config->reload_failed = true;
    }
    config->reload_began_us = began_us;
    reloader->untold = true;
    if (core_listens)
        send_outcome(reloader);
}

void reloader_catch_up(struct reloader *reloader, enum phase *phase)
{
    if (!reloader->untold)
        return;
    announce(reloader, phase);
    send_outcome(reloader);
}
