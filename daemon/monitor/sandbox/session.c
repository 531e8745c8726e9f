#include "daemon/monitor/sandbox/session.h"

#include "daemon/monitor/sandbox/failure.h"
#include "daemon/monitor/sandbox/spawn.h"
#include "proto/messages/session.h"

#define FREEZE_PAUSE_MAX_MS 1000

int session_check_room(const struct sandboxes *set, const char *key_id, struct error *error)
{
    const struct client_key *key = config_find_key(set->config, key_id);
    const struct sandbox *sandbox;
    uint32_t count = 0;

    if (set->host->cgroups.place.version == 0 || cgroup_home_folder(&set->host->cgroups, CGROUP_FREEZER) < 0)
        return error_unavailable(error, control_names[CONTROL_CGROUP],
                                 "a session needs cgroups, with the freezer, to tell its commands apart; start the "
                                 "daemon in cgroups that are delegated to it, and without --no-cgroup");
    /* Keeping to the grant is the core's job, and a closed session takes a moment to go. */
    LIST_FOREACH(sandbox, &set->all, link)
        count +=
            sandbox->family.kind == KIND_SESSION && sandbox->core >= 0 && strcmp(sandbox->prepare.key_id, key_id) == 0;
    if (count > 2 * key->grant.max_sessions)
        return error_set(error, REASON_BUSY, "the key has too many sessions; close one");
    return 0;
}

static struct sandbox *find_session(const struct sandboxes *set, uint64_t serial)
{
    struct sandbox *sandbox;

    LIST_FOREACH(sandbox, &set->all, link)
        if (sandbox->family.serial == serial)
            return sandbox->door >= 0 && phase_is_handed_over(sandbox->phase) ? sandbox : NULL;
    return NULL;
}

static int refuse_ended(struct error *error)
{
    return error_set(error, REASON_SESSION_ENDED, "the session has ended; open another");
}

static int send_command(struct sandbox *command, struct error *error)
{
    struct command_order order = { MESSAGE_COMMAND, .serial = command->family.serial };
    int theirs[FD_HANDED_COUNT];
    struct command_fds fds;
    struct cgroup_place place;
    char step[CGROUP_STEP_BYTES] = "making the command's pipes";

    memset(theirs, -1, sizeof theirs);
    memset(&fds, -1, sizeof fds);
    family_place(&command->family, &place);
    int status =
        spawn_open_ends(command->ends, theirs) < 0 ? -1 : cgroup_files_create(&place, KIND_COMMAND, &fds.cgroup, step);
    memcpy(&fds, theirs, (FD_TASK + 1) * sizeof *theirs);
    fds.flushed = command->ends[HANDOVER_FLUSHED];
    if (status < 0) {
        error_control(error, CONTROL_CGROUP, "%s: %s", step, strerror(errno));
        error_unless_busy(error, "start a command");
    } else if (channel_send_sparse(command->session->door, &order, sizeof order, &order.present, &fds, sizeof fds) <
               0) {
        status = refuse_ended(error);
        error_unless_busy(error, "start a command");
    }
    fds.flushed = -1;
    fds_close(&fds, sizeof fds);
    return status;
}

int session_add_command(struct sandbox *command, uint64_t serial, struct error *error)
{
    struct sandbox *session = find_session(command->set, serial);

    if (!session)
        return refuse_ended(error);
    if (session->command_count >= SESSION_MAX_COMMANDS && sandbox_clear_commands(session) >= SESSION_MAX_COMMANDS)
        return error_set(error, REASON_BUSY,
                         "%d of the session's commands are running or have left processes behind; end some of those",
                         SESSION_MAX_COMMANDS);
    sandbox_adopt_command(session, command);
    return session_check_command(command, error) < 0 ? -1 : send_command(command, error);
}

int session_check_command(const struct sandbox *command, struct error *error)
{
    const struct sandbox *session = command->session;

    if (session->door < 0 || !process_is_alive(&session->family.supervisor))
        return refuse_ended(error);
    if (session->phase == PHASE_FROZEN)
        return error_set(error, REASON_SESSION_PAUSED, "the session is paused; resume it first");
    if (session->family.network == NETWORK_PROXY && !process_is_alive(&session->proxy.process))
        return error_unavailable(error, control_names[CONTROL_NETWORK],
                                 "the session's proxy has died; open another session");
    return 0;
}

int session_explain_failure(const struct sandbox *command, struct error *error)
{
    const struct process_handle *workload = &command->family.workload;
    struct error cause;

    if (!command->session || error->reason != REASON_ENFORCEMENT_UNAVAILABLE)
        return -1;
    if (session_check_command(command, &cause) < 0)
        *error = cause;
    else if (command->died_unseen || (workload->pidfd >= 0 && process_is_ending(workload)))
        error_disturbed(error, "was killed");
    return -1;
}

/* Writes the state until it holds: v1 misses a process that was just then going to sleep in vfork. */
static void on_freezing(EVENT_ARGUMENTS(context))
{
    const uint32_t answer = NOTICE_FROZEN;
    struct sandbox *session = context;
    bool frozen = session->phase == PHASE_FROZEN && session->killed_us == 0;
    struct cgroup_place place;

    family_place(&session->family, &place);
    bool holds = cgroup_freeze(&place, frozen) == 0 && !(frozen && cgroup_is_freezing(&place));
    if (session->owes_frozen && (holds || !frozen)) {
        session->owes_frozen = false;
        sandbox_notify(session, &answer, sizeof answer, NULL);
    }
    if (holds)
        return;
    session->freezing_pause_ms = MIN(2 * session->freezing_pause_ms + 1, FREEZE_PAUSE_MAX_MS);
    timer_start(session->freezing, session->freezing_pause_ms);
}

void session_freeze(struct sandbox *session)
{
    if (!session->freezing)
        session->freezing = must(evtimer_new(session->set->base, on_freezing, session));
    session->owes_frozen |= session->phase == PHASE_FROZEN;
    session->freezing_pause_ms = 0;
    on_freezing(-1, 0, session);
}
