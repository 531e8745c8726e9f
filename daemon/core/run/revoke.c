#include "daemon/core/run/revoke.h"

#include "daemon/config/grant.h"
#include "daemon/core/run/pair.h"
#include "daemon/core/sandbox/measured.h"
#include "proto/base/locations.h"

#define LIFE_SLACK_MS 1000 /* a session's clock starts a little after its check */

/* Only the launcher learns who owns a folder, so until READY we assume the worst. */
static bool may_write_as_root(const struct sandbox *sandbox)
{
    if (!sandbox->measured)
        return sandbox->spec->write_root_owned;
    return measured_number(sandbox->measured, CONTROL_WORKSPACE, "writable_as_root") > 0;
}

/*
 * A path was resolved within the folder that granted it then. With that folder gone from the grant, the name says where
 * the run really is only if the launcher met no symlink.
 */
static bool folders_are_still_granted(const struct grant *grant, const struct sandbox *sandbox)
{
    bool names_hold = sandbox->measured && measured_number(sandbox->measured, CONTROL_WORKSPACE, "symlinked") == 0;

    for (uint32_t i = 0; i < sandbox->spec->folder_count; i++) {
        const struct folder *folder = &sandbox->spec->folders[i];
        auto_free char *path = path_join(folder->granted, folder->below);

        if (!grant_find_folder(grant, names_hold && *folder->below ? path : folder->granted,
                               folder->use == FOLDER_WRITE, NULL))
            return false;
    }
    return (grant->write_root_owned || !may_write_as_root(sandbox)) && grant_is_imposed_on(grant, sandbox->spec);
}

/* Returns the key's grant if it still allows that. `sandbox` may be NULL. */
static const struct grant *grant_for(const struct config *config, const struct admitted *admitted,
                                     const struct sandbox *sandbox)
{
    const struct client_key *key = config_find_key(config, admitted->principal.key_id);
    bool allowed = key && grant_still_allows(&key->grant, &admitted->request, &admitted->limits) &&
                   (!sandbox || folders_are_still_granted(&key->grant, sandbox));

    return allowed ? &key->grant : NULL;
}

/* A queued pair that would no longer be admitted could wait for ever, though each of the two is allowed. */
static bool is_stranded(const struct run *run)
{
    struct error ignored;

    if (!run->pair || run->sandbox)
        return false;
    return run->pair->has_failed || pair_check(run->pair->runs[0], run->pair->runs[1], &ignored) < 0;
}

/* Of too many sessions, the oldest stay. */
static bool has_place(const struct grant *grant, const struct session *session)
{
    uint32_t older = 0;

    for (const struct session *other = TAILQ_FIRST(&session->set->open); other != session;
         other = TAILQ_NEXT(other, link))
        older += !session_is_ending(other) &&
                 strcmp(other->opening.principal.key_id, session->opening.principal.key_id) == 0;
    return older < grant->max_sessions;
}

static bool keeps_session(const struct config *config, struct session *session)
{
    const struct grant *grant = grant_for(config, &session->opening, session->sandbox);
    struct error ignored;

    if (!grant || !has_place(grant, session) || grant_check_expiry(grant, &ignored) < 0 ||
        !lease_is_allowed(&session->lease, session->opening.principal.key_id))
        return false;
    if (session->state <= SESSION_OPENING)
        return true;
    uint64_t left_ms = session_left_ms(session);
    if ((session->expires_us - session->opened_us) / 1000 > grant->session_life_ms + LIFE_SLACK_MS)
        return false;
    uint64_t running_ms = session->pause_timer ? (uint64_t)MAX(session->pauses_at - time(NULL), 0) * 1000 : left_ms;
    if (grant_cut_to_expiry(grant, left_ms) < left_ms)
        session_extend(session, running_ms, session->pause_timer != NULL);
    return true;
}

unsigned runs_revoke(struct runs *runs)
{
    const struct config *config = runs->admission.config;
    unsigned revoked = 0;

    for (struct run *run = TAILQ_FIRST(&runs->all), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        if (!grant_for(config, &run->command.admitted, run->sandbox) || is_stranded(run) ||
            !lease_is_allowed(&run->lease, run->command.admitted.principal.key_id)) {
            revoked++;
            command_stop(&run->command, KILLER_REVOCATION);
        }
    }
    for (struct session *session = TAILQ_FIRST(&runs->sessions->open), *next; session; session = next) {
        next = TAILQ_NEXT(session, link);
        if (!session_is_ending(session) && !keeps_session(config, session)) {
            revoked++;
            session_close(session, END_REVOCATION);
        }
    }
    return revoked;
}
