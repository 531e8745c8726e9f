#include "daemon/monitor/reload.h"

#include "daemon/config/load.h"
#include "daemon/config/snapshot.h"

static void send_outcome(struct reloader *reloader)
{
    const uint32_t reloaded = NOTICE_RELOADED;
    struct refusal_notice failure = { NOTICE_RELOAD_FAILED };

    reloader->untold = reloader->announced = false;
    if (snapshot_write(reloader->snapshot, reloader->config) == 0) {
        channel_send_now(reloader->channel, &reloaded, sizeof reloaded, NULL);
        return;
    }
    error_invalid(&failure.error, "cannot pass the configuration on: %s", strerror(errno));
    channel_send_now(reloader->channel, &failure, sizeof failure, NULL);
}

void reloader_catch_up(struct reloader *reloader)
{
    const uint32_t reloading = NOTICE_RELOADING;

    if (*reloader->phase == PHASE_SERVING && (reloader->untold || reloader->reading)) {
        *reloader->phase = PHASE_RELOADING;
        reloader->announced = true;
        channel_send_now(reloader->channel, &reloading, sizeof reloading, NULL);
    }
    if (reloader->announced && reloader->untold)
        send_outcome(reloader);
}

/* Writes only to `read`. Nothing changes the configuration meanwhile. */
static void read_folder(void *context)
{
    struct reloader *reloader = context;
    const char *folder = reloader->options->config_dir;

    reloader->read.config = config_load(folder, &reloader->read.error);
    if (reloader->read.config && guard_survey(&reloader->read.guard, reloader->options, &reloader->read.error) == 0)
        return;
    config_free(reloader->read.config);
    reloader->read.config = NULL;
    reloader->read.kept_keys = config_find_kept_keys(reloader->config, folder);
    reloader->read.secrets = secrets_load(folder);
}

static void on_read(void *context)
{
    struct reloader *reloader = context;
    struct config *config = reloader->config;

    if (reloader->read.config) {
        config_replace(config, reloader->read.config);
        *reloader->guard = reloader->read.guard;
    } else {
        config_keep_keys(config, reloader->read.kept_keys);
        free(reloader->read.kept_keys);
        secrets_clear(&config->secrets);
        config->secrets = reloader->read.secrets;
        config->reload_failed = true;
        config->reload_error = reloader->read.error;
    }
    config->reload_began_us = reloader->read.began_us;
    memset(&reloader->read, 0, sizeof reloader->read);
    reloader->reading = false;
    reloader->untold = true;
    reloader->changed(reloader->context);
    reloader_catch_up(reloader);
    if (reloader->again)
        reloader_load(reloader);
}

void reloader_load(struct reloader *reloader)
{
    reloader->again = reloader->reading;
    if (reloader->again)
        return;
    reloader->read.began_us = monotonic_us();
    reloader->reading = true;
    reloader_catch_up(reloader);
    chore_start(&reloader->chore);
}

void reloader_init(struct reloader *reloader, struct event_base *base)
{
    reloader->chore = (struct chore){ read_folder, on_read, reloader };
    chore_init(&reloader->chore, base);
}

void reloader_clear(struct reloader *reloader)
{
    chore_clear(&reloader->chore);
    config_free(reloader->read.config);
    free(reloader->read.kept_keys);
    secrets_clear(&reloader->read.secrets);
}
