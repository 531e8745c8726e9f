#include "daemon/core/session/ending.h"

#include "daemon/common/log.h"
#include "daemon/core/session/history.h"
#include "daemon/core/session/saved.h"
#include "daemon/core/session/spare.h"
#include "proto/base/utf8.h"

#define OPENINGS_AT_ONCE 2 /* for each key */
#define ENDED_OF_A_KEY 64
#define ENDED_MAX 4096
#define CLOSE_PATIENCE_MS 5000

static void drop_sandbox(struct session *session)
{
    event_drop(&session->pause_timer);
    spare_clear(session);
    sandbox_close(session->sandbox);
    session->sandbox = NULL;
    scheduler_give_back_cpus(session->set->scheduler, &session->cpus);
}

void session_let_go(struct session *session)
{
    drop_sandbox(session);
    event_drop(&session->timer);
    request_clear(&session->opening.request);
    lease_drop(&session->lease);
}

void session_enter_stopped(struct session *session)
{
    drop_sandbox(session);
    session->state = SESSION_STOPPED;
    session->set->stopped_count++;
    timer_start(session->timer, session_left_ms(session) + TIMER_SLACK_MS);
}

static void session_free(struct session *session)
{
    struct sessions *set = session->set;
    bool ended = session->state == SESSION_ENDED;

    TAILQ_REMOVE(ended ? &set->ended : &set->open, session, link);
    --*(ended ? &set->ended_count : &set->open_count);
    session_let_go(session);
    json_object_put(session->closing);
    free(session);
}

/* Its timer is free until it has opened. */
void sessions_wake_opening(struct sessions *set, const char *key_id)
{
    struct session *session;
    unsigned opening = 0;

    TAILQ_FOREACH(session, &set->open, link) {
        if (session->state > SESSION_OPENING || strcmp(session_key(session), key_id) != 0)
            continue;
        if (session->state == SESSION_QUEUED)
            timer_start(session->timer, 0);
        if (++opening == OPENINGS_AT_ONCE)
            return;
    }
}

void session_refuse(struct session *session, const struct error *error)
{
    struct sessions *set = session->set;
    struct principal principal = session->opening.principal;

    if (error->reason == REASON_ENFORCEMENT_UNAVAILABLE)
        log_line("session %s key %s refused: %s", session->opening.id, utf8_as_word(principal.key_name).text,
                 error->message);
    if (session->state == SESSION_RESUMING) {
        session_enter_stopped(session);
        set->listener->refused(set->context, session, error);
        return;
    }
    saved_remove(session);
    audit_refusal(&set->audit->refusals, &session->opening, error);
    replay_cache_forget(set->admission->replay_cache, session->entry);
    set->listener->refused(set->context, session, error);
    session_free(session);
    sessions_wake_opening(set, principal.key_id);
}

static void forget_oldest_ended(struct sessions *set, const char *key_id)
{
    struct session *session, *oldest = NULL;
    unsigned count = 0;

    TAILQ_FOREACH(session, &set->ended, link)
        if (strcmp(session_key(session), key_id) == 0 && count++ == 0)
            oldest = session;
    if (count > ENDED_OF_A_KEY)
        session_free(oldest);
    else if (set->ended_count > ENDED_MAX)
        session_free(TAILQ_FIRST(&set->ended));
}

static void finish_closing(struct session *session)
{
    struct sessions *set = session->set;

    session->closing = history_close(session);
    log_line("session %s key %s ended: %s, after %" PRIu64 " commands", session->opening.id,
             utf8_as_word(session->opening.principal.key_name).text, session_reason_names[session->reason],
             session->released);
    TAILQ_REMOVE(&set->open, session, link);
    TAILQ_INSERT_TAIL(&set->ended, session, link);
    set->open_count--;
    set->ended_count++;
    set->ends[session->reason]++;
    session->state = SESSION_ENDED;
    session_let_go(session);
    set->listener->changed(set->context, session);
    forget_oldest_ended(set, session_key(session));
}

static void finish_stopping(struct session *session)
{
    history_stop(session);
    log_line("session %s key %s stopped: %s", session->opening.id,
             utf8_as_word(session->opening.principal.key_name).text, session_reason_names[session->reason]);
    session_enter_stopped(session);
    session->set->listener->changed(session->set->context, session);
}

/* Its commands are answered first, so that each gets a true verdict and comes before the close in the chain. */
void session_go_on_closing(struct session *session)
{
    if (session->sandbox && session->sandbox->gone.type == 0)
        sandbox_kill(session->sandbox);
    else if (TAILQ_EMPTY(&session->members))
        (session_is_ending(session) ? finish_closing : finish_stopping)(session);
}

void session_refuse_unreleased(struct session *session)
{
    struct error error;

    spare_clear(session);
    session_require_running(session, false, &error);
    for (struct session_member *member = TAILQ_FIRST(&session->members), *next; member; member = next) {
        next = TAILQ_NEXT(member, link);
        bool is_snapshot = member->command->admitted.request.action.kind == ACTION_SNAPSHOT;
        if (!state_is_released(member->command->state) && (!is_snapshot || session->state == SESSION_CLOSING))
            command_refuse(member->command, &error);
    }
}

/* One that is ending no longer keeps its record up to date, so a crash must not bring it back. */
static void set_reason(struct session *session, enum session_reason reason)
{
    session->reason = reason;
    if (session_is_ending(session))
        saved_remove(session);
}

void session_close(struct session *session, enum session_reason reason)
{
    static const enum killer killers[END_COUNT] = {
        [END_CLOSED] = KILLER_CLIENT,         [END_EXPIRED] = KILLER_EXPIRY,    [END_OPERATOR] = KILLER_OPERATOR,
        [END_REVOCATION] = KILLER_REVOCATION, [END_SHUTDOWN] = KILLER_SHUTDOWN,
    };
    struct error error;

    if (session->state == SESSION_CLOSING && !session_is_ending(session) && reason < END_SHUTDOWN)
        set_reason(session, reason);
    if (session->state >= SESSION_CLOSING)
        return;
    if (session->state <= SESSION_OPENING || session->state == SESSION_RESUMING) {
        bool is_new = session->state != SESSION_RESUMING;
        command_explain_stop(killers[reason], "session", &error);
        session_refuse(session, &error);
        if (is_new)
            return;
    }
    if (session->state == SESSION_STOPPED && reason >= END_SHUTDOWN)
        return;
    /* The supervisor has ended it by now, even if a close gets here before that news does. */
    if (monotonic_us() >= session->expires_us && reason != END_OVERLOAD)
        reason = END_EXPIRED;
    session->set->paused_count -= session_is_paused(session);
    session->set->stopped_count -= session->state == SESSION_STOPPED;
    session->state = SESSION_CLOSING;
    set_reason(session, reason);
    session_refuse_unreleased(session);
    for (struct session_member *member = TAILQ_FIRST(&session->members), *next; member; member = next) {
        next = TAILQ_NEXT(member, link);
        fd_drop(&member->layer_pipe);
        if (killers[reason] != KILLER_NONE)
            command_stop(member->command, killers[reason]);
    }
    timer_start(session->timer, TAILQ_EMPTY(&session->members) ? 0 : CLOSE_PATIENCE_MS);
}

void sessions_drain(struct sessions *set, bool all)
{
    for (struct session *session = TAILQ_FIRST(&set->open), *next; session; session = next) {
        const struct session_member *member;
        bool busy = false;

        next = TAILQ_NEXT(session, link);
        TAILQ_FOREACH(member, &session->members, link)
            busy |= !member->waits;
        if (all || !busy || session->state != SESSION_RUNNING)
            session_close(session, END_SHUTDOWN);
    }
}

void sessions_clear(struct sessions *set)
{
    struct session_list *lists[] = { &set->open, &set->ended };

    for (size_t i = 0; i < COUNT(lists); i++) {
        for (struct session *session = TAILQ_FIRST(lists[i]), *next; session; session = next) {
            next = TAILQ_NEXT(session, link);
            session_free(session);
        }
    }
}
