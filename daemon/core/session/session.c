#include "daemon/core/session/session.h"

#include "daemon/common/log.h"
#include "daemon/config/grant.h"
#include "daemon/core/admission/spec.h"
#include "daemon/core/image/record.h"
#include "daemon/core/session/history.h"
#include "daemon/core/session/room.h"
#include "daemon/core/session/saved.h"
#include "daemon/core/session/snapshot.h"
#include "daemon/core/session/spare.h"
#include "proto/base/utf8.h"
#include "proto/messages/session.h"

#include <stdio.h>

#define CLOSE_GRACE_MS 2000 /* for its commands to be answered, before the supervisor ends it */

/* The core closes it in good order; the supervisor and then the monitor end it if the core does not. */
static void announce_end(struct session *session)
{
    const struct session_end end = { MESSAGE_END_AT, .deadline_us = session->expires_us + CLOSE_GRACE_MS * 1000ULL };

    if (session->state == SESSION_CLOSING)
        return;
    timer_start(session->timer, session_left_ms(session) + TIMER_SLACK_MS);
    if (!session->sandbox || !session->sandbox->measured)
        return;
    sandbox_send(session->sandbox, &end, sizeof end);
    sandbox_kill_in(session->sandbox, session_left_ms(session) + BACKSTOP_MS);
}

static void set_end(struct session *session, uint64_t ttl_ms)
{
    session->expires_us = monotonic_us() + ttl_ms * 1000;
    session->expires_at = time(NULL) + (int64_t)(ttl_ms / 1000);
    announce_end(session);
}

static const struct grant *grant_of(const struct session *session)
{
    return &config_find_key(session->set->admission->config, session_key(session))->grant;
}

static void on_pause_timer(EVENT_ARGUMENTS(context))
{
    struct session *session = context;

    if (session->state == SESSION_OPENING || session->state == SESSION_RESUMING) {
        timer_start(session->pause_timer, TIMER_SLACK_MS);
        return;
    }
    event_drop(&session->pause_timer);
    session_pause(session);
}

/* One that is to pause ends only when its grant says that it must. */
static void set_ttl(struct session *session, uint64_t ttl_ms, bool then_pauses)
{
    const struct grant *grant = grant_of(session);
    uint64_t age_ms = (monotonic_us() - session->opened_us) / 1000;

    event_drop(&session->pause_timer);
    if (then_pauses) {
        session->pauses_at = time(NULL) + (int64_t)(ttl_ms / 1000);
        session->pause_timer = must(evtimer_new(session->set->source->base, on_pause_timer, session));
        timer_start(session->pause_timer, ttl_ms);
        ttl_ms = grant->session_life_ms - MIN(grant->session_life_ms, age_ms);
    }
    set_end(session, grant_cut_to_expiry(grant, ttl_ms));
}

static void on_checked(void *context)
{
    struct session *session = context;

    sandbox_close_streams(session->sandbox);
    if (session->state == SESSION_RESUMING) {
        announce_end(session);
        return;
    }
    session->opened_us = session->sandbox->checked_us;
    session->opened_at = time(NULL);
    set_ttl(session, session->opening.limits.of[LIMIT_WALL_MS], session->opening.request.action.then_pauses);
}

static void on_refused(void *session, const struct error *error)
{
    session_refuse(session, error);
}

static void finish_opening(struct session *session)
{
    struct sessions *set = session->set;
    struct json_object *answer = NULL;
    struct error error;

    if (saved_write(session) < 0)
        error_unavailable(&error, control_names[CONTROL_ROOT],
                          "the session's record cannot be written (%s); see that the daemon's state folder has room",
                          strerror(errno));
    else
        answer = history_open(session, &error);
    if (!answer) {
        session_refuse(session, &error);
        return;
    }
    if (session->lease.disk != 0)
        store_sync(&set->catalog->store);
    session->entry = NULL;
    session->lease.disk_is_new = false;
    session->state = SESSION_RUNNING;
    log_line("session %s key %s uid %u opened", session->opening.id,
             utf8_as_word(session->opening.principal.key_name).text, session->opening.principal.peer_uid);
    set->listener->opened(set->context, session, answer);
    sessions_wake_opening(set, session_key(session));
}

static void finish_resuming(struct session *session)
{
    session->state = SESSION_RUNNING;
    history_resume(session);
    log_line("session %s key %s resumed", session->opening.id, utf8_as_word(session->opening.principal.key_name).text);
    session->set->listener->changed(session->set->context, session);
}

static bool is_being_built(const struct session *session)
{
    return session->state == SESSION_OPENING || session->state == SESSION_RESUMING;
}

static void on_report(void *context, const union report *report, UNUSED size_t size)
{
    struct session *session = context;
    struct error error;

    if (!is_being_built(session)) {
        sandbox_ignore_reports(session->sandbox);
        sandbox_kill(session->sandbox);
    } else if (report && report->type == MESSAGE_SERVING) {
        (session->state == SESSION_OPENING ? finish_opening : finish_resuming)(session);
    } else {
        bool told = report && report->type == MESSAGE_FAILED;
        error_unavailable(&error, "launcher", "the session ended as it began (%s%s%s); run 'sallyport doctor'",
                          told ? report->failure.step : "its supervisor has gone", told ? ": " : "",
                          told ? strerror(report->failure.errnum) : "");
        session_refuse(session, &error);
    }
}

static void on_gone(void *context)
{
    struct session *session = context;

    if (is_being_built(session)) {
        on_report(session, NULL, 0);
        return;
    }
    session_close(session, session->sandbox->gone.overloaded ? END_OVERLOAD : END_LOST);
    timer_start(session->timer, 0);
}

static void on_frozen(void *context)
{
    struct session *session = context;

    snapshot_note_frozen(session);
    if (session->state != SESSION_PAUSING)
        return;
    session->state = SESSION_PAUSED;
    session->set->listener->changed(session->set->context, session);
}

static void build(struct session *session, enum session_state state)
{
    static const struct sandbox_listener listener = { NULL, on_refused, on_checked, on_report, on_gone, on_frozen };
    static struct sandbox_spec spec;
    const struct admitted *opening = &session->opening;
    const struct client_key *key = config_find_key(session->set->admission->config, session_key(session));
    struct error error;

    session->state = state;
    if (spec_from_scope(&opening->request.scope, &opening->limits, &key->grant, &spec, &error) == 0 &&
        scheduler_take_cpus(session->set->scheduler, &session->cpus, session_key(session), opening->request.scope.cpus,
                            &error) == 0) {
        cpus_into_spec(&session->cpus, &spec);
        spec.session = true;
        lease_into_spec(&session->lease, &opening->limits, &spec);
        session->sandbox = sandbox_open(session->set->source, &spec, session_key(session), &error);
    }
    if (!session->sandbox) {
        session_refuse(session, &error);
        return;
    }
    sandbox_adopt(session->sandbox, &listener, session);
    sandbox_prepare(session->sandbox, session_key(session), &opening->request.scope, &opening->limits, false);
}

static void on_timer(EVENT_ARGUMENTS(context))
{
    struct session *session = context;

    if (session->state == SESSION_QUEUED)
        build(session, SESSION_OPENING);
    else if (session->state == SESSION_CLOSING)
        session_go_on_closing(session);
    else if (session->state == SESSION_OPENING)
        timer_start(session->timer, TIMER_SLACK_MS); /* its time is up before it has opened */
    else
        session_close(session, END_EXPIRED);
}

static void enlist(struct session *session)
{
    struct sessions *set = session->set;

    (void)snprintf(session->name, sizeof session->name, "%s", session->opening.request.action.name ?: "");
    session->number = ++set->opened;
    session->timer = must(evtimer_new(set->source->base, on_timer, session));
    TAILQ_INIT(&session->members);
    TAILQ_INSERT_TAIL(&set->open, session, link);
    set->open_count++;
}

struct session *session_open(struct sessions *set, struct admitted *opening, struct replay_entry *entry,
                             struct error *error)
{
    struct lease lease = { set->catalog };

    if (room_for_session(set, opening, error) < 0 || lease_take(&lease, opening, error) < 0 ||
        lease_add_disk(&lease, opening, error) < 0) {
        lease_drop(&lease);
        return NULL;
    }
    struct session *session = must(malloc(sizeof *session));
    *session = (struct session){ .set = set, .opening = *opening, .lease = lease, .entry = entry };
    opening->request = (struct request){ 0 };
    enlist(session);
    sessions_wake_opening(set, session_key(session));
    return session;
}

int session_check_extension(const struct session *session, uint64_t ttl_ms, struct error *error)
{
    return grant_check_life(grant_of(session), (monotonic_us() - session->opened_us) / 1000, ttl_ms, error);
}

void session_extend(struct session *session, uint64_t ttl_ms, bool then_pauses)
{
    set_ttl(session, ttl_ms, then_pauses);
    saved_update(session);
}

void session_pause(struct session *session)
{
    if (session->state != SESSION_RUNNING)
        return;
    session->state = SESSION_PAUSING;
    session->set->paused_count++;
    session_refuse_unreleased(session);
    sandbox_freeze(session->sandbox, true);
}

void session_resume(struct session *session)
{
    if (session->state == SESSION_STOPPED) {
        session->set->stopped_count--;
        build(session, SESSION_RESUMING);
    } else if (session_is_paused(session)) {
        session->state = SESSION_RUNNING;
        session->set->paused_count--;
        snapshot_go_on(session);
    }
}

void session_join(struct session *session, struct session_member *member, struct command *command, bool waits)
{
    *member = (struct session_member){ .session = session, .command = command, .waits = waits, .layer_pipe = -1 };
    TAILQ_INSERT_TAIL(&session->members, member, link);
    session->waiting += waits;
}

void session_leave(struct session_member *member)
{
    struct session *session = member->session;

    if (!session)
        return;
    TAILQ_REMOVE(&session->members, member, link);
    session->waiting -= member->waits;
    fd_drop(&member->layer_pipe);
    if (session->snapshot == member)
        session->snapshot = NULL;
    snapshot_go_on(session);
    if (session->state == SESSION_CLOSING && TAILQ_EMPTY(&session->members))
        timer_start(session->timer, 0);
}

/* The clock that times it has begun anew, perhaps after it opened. Only differences from `opened_us` are used. */
static int restore(void *context, struct json_object *record, struct error *error)
{
    struct sessions *set = context;
    struct session *session = must(malloc(sizeof *session));
    int64_t now = time(NULL);

    *session = (struct session){ .set = set, .lease = { set->catalog } };
    int status = saved_read(session, record, error);
    if (status == 0 && session->chain.length == 0)
        saved_remove(session); /* the daemon died as it was opening */
    if (status < 0 || session->chain.length == 0) {
        session_let_go(session);
        free(session);
        return status;
    }
    session->expires_us = monotonic_us() + (uint64_t)MAX(session->expires_at - now, 0) * 1000000;
    session->opened_us = session->expires_us - (uint64_t)MAX(session->expires_at - session->opened_at, 0) * 1000000;
    enlist(session);
    session_enter_stopped(session);
    return 0;
}

bool sessions_init(struct sessions *set)
{
    struct session *session;

    TAILQ_INIT(&set->open);
    TAILQ_INIT(&set->ended);
    bool all_were_read =
        records_read(set->catalog->store.parts[PART_SESSIONS], store_part_names[PART_SESSIONS], restore, set);
    /* Only now, since a record that is written while its folder is read may be met twice. */
    TAILQ_FOREACH(session, &set->open, link)
        history_recover(session);
    return all_were_read;
}
