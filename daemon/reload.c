#include "daemon/reload.h"

#include "daemon/audit/audit.h"
#include "daemon/config/grant.h"
#include "daemon/log.h"
#include "daemon/run/measured.h"
#include "daemon/run/scheduler.h"
#include "daemon/sandbox/pool.h"
#include "daemon/service.h"
#include "proto/base/locations.h"

/* Only the launcher learns who owns a workspace, so until READY we assume the worst. */
static bool may_write_as_root(const struct run *run)
{
    if (run->admitted.request.scope.workspace_mode != WORKSPACE_RW || run->state == RUN_QUEUED)
        return false;
    if (!run_is_released(run))
        return run->spec->write_root_owned;
    return measured_number(run->measured, CONTROL_WORKSPACE, "owner_uid") == 0;
}

/*
 * A path was resolved within the folder that granted it then. With that folder gone from the grant, the name says where
 * the run really is only if the launcher met no symlink.
 */
static bool folders_are_still_granted(const struct grant *grant, const struct run *run)
{
    bool names_hold = run_is_released(run) && measured_number(run->measured, CONTROL_WORKSPACE, "symlinked") == 0;

    for (uint32_t i = 0; run->spec && i < run->spec->folder_count; i++) {
        const struct folder *folder = &run->spec->folders[i];
        auto_free char *path = path_join(folder->granted, folder->below);
        if (!grant_find_folder(grant, names_hold && *folder->below ? path : folder->granted,
                               folder->use == FOLDER_WRITE, NULL))
            return false;
    }
    return true;
}

static bool is_still_allowed(const struct config *config, const struct run *run)
{
    const struct client_key *key = config_find_key(config, run->admitted.key_id);

    return key && grant_still_allows(&key->grant, &run->admitted.request, &run->admitted.limits) &&
           folders_are_still_granted(&key->grant, run) && (key->grant.write_root_owned || !may_write_as_root(run));
}

static unsigned revoke_runs(struct daemon *daemon)
{
    unsigned revoked = 0;

    for (struct run *run = TAILQ_FIRST(&daemon->runs), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        if (!is_still_allowed(daemon->config, run)) {
            revoked++;
            run_stop(run, KILLER_REVOCATION);
        }
    }
    return revoked;
}

void reload(struct daemon *daemon)
{
    struct error error;

    if (!daemon->draining)
        service_reloading();
    struct config *config = config_load(daemon->options.config_dir, &error);
    daemon->counters.reload_failed = !config || host_guard(&daemon->host, &daemon->options, &error) < 0;
    if (daemon->counters.reload_failed) {
        config_free(config);
        log_line("reload failed, and the old configuration stays: %s", error.message);
    } else {
        config_free(daemon->config);
        daemon->config = config;
        audit_reloaded(daemon->audit);
        pool_flush(daemon->pool);
        unsigned revoked = revoke_runs(daemon);
        scheduler_wake(daemon->scheduler);
        log_line("reloaded: keys %zu, runs revoked %u", config->key_count, revoked);
    }
    if (!daemon->draining)
        service_ready();
}
