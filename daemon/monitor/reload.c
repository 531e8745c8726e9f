#include "daemon/monitor/reload.h"

#include "daemon/config/load.h"
#include "daemon/config/snapshot.h"

static void announce(const struct reloader *reloader, enum phase *phase)
{
    const uint32_t reloading = NOTICE_RELOADING;

    *phase = PHASE_RELOADING;
    channel_send_now(reloader->channel, &reloading, sizeof reloading, NULL);
}

/* A failure is always later than a change, so it goes second. */
static void send_outcome(struct reloader *reloader)
{
    const uint32_t reloaded = NOTICE_RELOADED;
    struct refusal_notice failure = { NOTICE_RELOAD_FAILED, reloader->error };
    bool changed = reloader->changed;

    reloader->changed = false;
    if (changed && snapshot_write(reloader->snapshot, reloader->config) == 0) {
        channel_send_now(reloader->channel, &reloaded, sizeof reloaded, NULL);
        return;
    }
    if (changed)
        error_invalid(&failure.error, "cannot pass the configuration on: %s", strerror(errno));
    reloader->failed = false;
    channel_send_now(reloader->channel, &failure, sizeof failure, NULL);
}

void reloader_load(struct reloader *reloader, enum phase *phase)
{
    bool core_listens = *phase == PHASE_SERVING;

    if (core_listens)
        announce(reloader, phase);
    struct config *config = config_load(reloader->options->config_dir, &reloader->error);
    reloader->failed = !config || guard_survey(reloader->guard, reloader->options, &reloader->error) < 0;
    reloader->changed |= !reloader->failed;
    if (reloader->failed)
        config_free(config);
    else
        config_replace(reloader->config, config);
    if (core_listens)
        send_outcome(reloader);
}

void reloader_catch_up(struct reloader *reloader, enum phase *phase)
{
    if (!reloader->changed && !reloader->failed)
        return;
    announce(reloader, phase);
    send_outcome(reloader);
}
