#include "daemon/monitor/sandbox/sandbox.h"

#include "daemon/common/log.h"

#include <signal.h>

#define EXIT_GRACE_MS 2000 /* for a sandbox whose run has been answered to leave by itself */
#define REMOVAL_PAUSE_MS 20
#define REMOVAL_ATTEMPTS 500
#define LINGER_PAUSE_MAX_MS 10000 /* between looks at a command that has left processes behind */
#define EMPTYING_PAUSE_MS 2
#define EMPTYING_MS 10000 /* for a session to end a killed command's processes, before it is killed itself */
#define TIMER_SLACK_MS 10 /* libevent's clock is coarse, and a deadline must never come early */

int sandbox_notify(const struct sandbox *sandbox, const void *notice, size_t size, const struct passed_fds *passed)
{
    return channel_send_now(sandbox->core, notice, size, passed);
}

static void stop_building(struct sandbox *sandbox)
{
    inspector_forget(&sandbox->set->inspector, sandbox);
    sandbox->set->awaited -= sandbox->is_awaited;
    sandbox->is_awaited = false;
    sandbox->tree_round = 0;
    event_drop(&sandbox->reports);
    event_drop(&sandbox->proxy_report);
    event_drop(&sandbox->id_retry);
    event_drop(&sandbox->ready_timeout);
    for (size_t i = 0; i < COUNT(sandbox->ends); i++)
        fd_drop(&sandbox->ends[i]);
    fd_drop(&sandbox->family.pipes[STDIN_FILENO].fd);
    fd_drop(&sandbox->family.pipes[STDOUT_FILENO].fd);
    process_close(&sandbox->family.workload);
    fd_drop(&sandbox->family.supervisor.proc);
    free(sandbox->measured);
    sandbox->measured = NULL;
}

/* On v1 a frozen process cannot die. */
static void kill_supervisor(struct sandbox *sandbox)
{
    struct cgroup_place place;

    process_kill(&sandbox->family.supervisor);
    sandbox->killed_us = sandbox->killed_us ?: monotonic_us();
    if (!sandbox->freezing)
        return;
    family_place(&sandbox->family, &place);
    if (cgroup_freeze(&place, false) < 0)
        timer_start(sandbox->freezing, 0);
}

/* The launcher leads a process group, which holds the supervisor even before we have its pidfd. */
static void kill_everything(struct sandbox *sandbox)
{
    if (sandbox->family.launcher > 0)
        kill(-sandbox->family.launcher, SIGKILL);
    kill_supervisor(sandbox);
    process_kill(&sandbox->proxy.process);
}

static void sandbox_free(struct sandbox *sandbox)
{
    struct sandbox *session = sandbox->session;

    if (session) {
        LIST_REMOVE(sandbox, sibling);
        shares_set_dormant(&sandbox->set->shares, &session->member, --session->command_count == 0);
    }
    LIST_REMOVE(sandbox, link);
    event_drop(&sandbox->death);
    event_drop(&sandbox->freezing);
    event_free(sandbox->deadline);
    event_free(sandbox->clear_up);
    process_close(&sandbox->family.supervisor);
    process_close(&sandbox->family.sweeper);
    proxy_close(&sandbox->proxy, sandbox->set->host);
    ids_release(&sandbox->set->host->ids, &sandbox->family.id);
    free(sandbox->spec);
    free(sandbox->hosts);
    free(sandbox);
}

/* A command's servers may go on for as long as its session does. */
static bool may_linger(const struct sandbox *sandbox)
{
    return sandbox->session && sandbox->session->core >= 0;
}

static void clear_up_later(struct sandbox *sandbox)
{
    bool lingers = may_linger(sandbox);

    if (lingers)
        sandbox->attempts = MIN(2 * sandbox->attempts + 1, LINGER_PAUSE_MAX_MS);
    timer_start(sandbox->clear_up, lingers ? sandbox->attempts : REMOVAL_PAUSE_MS);
}

void sandbox_note_removal(void *context, int errnum)
{
    struct sandbox *sandbox = context;

    sandbox->is_being_removed = false;
    if (errnum != 0 && (may_linger(sandbox) || ++sandbox->attempts < REMOVAL_ATTEMPTS)) {
        clear_up_later(sandbox);
        return;
    }
    if (errnum != 0)
        log_line("cannot remove the cgroup " RUN_CGROUP_FORMAT ": %s", family_head(&sandbox->family)->serial,
                 strerror(errnum));
    sandbox_free(sandbox);
}

/* The cgroup waits for the core to let go, because the usage of a run that was killed is read from it. */
static void on_clear_up(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;
    struct cgroup_place place;

    if (sandbox->is_being_removed)
        return;
    kill_everything(sandbox);
    if (sandbox->family.launcher > 0)
        return; /* until it is reaped */
    if (process_is_alive(&sandbox->family.supervisor) || process_is_alive(&sandbox->proxy.process) ||
        process_is_alive(&sandbox->family.sweeper) || sandbox->command_count > 0) {
        clear_up_later(sandbox);
        return;
    }
    system_tree_drop(&sandbox->tree);
    networks_keep(&sandbox->set->host->networks, &sandbox->network);
    family_place(&sandbox->family, &place);
    event_del(sandbox->clear_up);
    sandbox->is_being_removed = true;
    removals_add(&sandbox->set->removals, &place, sandbox);
}

uint32_t sandbox_clear_commands(struct sandbox *session)
{
    struct cgroup_place place;
    uint32_t left = 0;

    for (struct sandbox *command = LIST_FIRST(&session->commands), *next; command; command = next) {
        next = LIST_NEXT(command, sibling);
        family_place(&command->family, &place);
        if (command->core >= 0 || process_is_alive(&command->family.supervisor) || cgroup_remove(&place) < 0)
            left++;
        else if (!command->is_being_removed)
            sandbox_free(command);
    }
    return left;
}

/* The launcher is left to hand on the last output. */
static void on_deadline(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;

    if (!process_is_alive(&sandbox->family.supervisor))
        return;
    sandbox->gone.expired = true;
    kill_supervisor(sandbox);
}

void sandbox_adopt_command(struct sandbox *session, struct sandbox *command)
{
    command->session = session;
    command->family.kind = KIND_COMMAND;
    command->family.session = &session->family;
    command->family.network = session->family.network;
    LIST_INSERT_HEAD(&session->commands, command, sibling);
    session->command_count++;
    session->set->in_use--;
    shares_set_dormant(&session->set->shares, &session->member, false);
}

struct sandbox *sandbox_new(struct sandboxes *set, int core)
{
    struct sandbox *sandbox = must(calloc(1, sizeof *sandbox));

    sandbox->set = set;
    sandbox->core = core;
    sandbox->phase = PHASE_NEW;
    sandbox->family = (struct family){ .host = set->host,
                                       .serial = set->host->cgroups.next_run++,
                                       .supervisor = NO_PROCESS,
                                       .workload = NO_PROCESS,
                                       .sweeper = NO_PROCESS,
                                       .pipes = { { -1 }, { -1 } } };
    sandbox->proxy = NO_PROXY;
    sandbox->door = sandbox->network = -1;
    memset(sandbox->ends, -1, sizeof sandbox->ends);
    sandbox->gone.type = NOTICE_GONE;
    sandbox->deadline = must(evtimer_new(set->base, on_deadline, sandbox));
    sandbox->clear_up = must(evtimer_new(set->base, on_clear_up, sandbox));
    LIST_INSERT_HEAD(&set->all, sandbox, link);
    set->in_use++;
    return sandbox;
}

void sandbox_refuse(struct sandbox *sandbox, const struct error *error)
{
    const struct refusal_notice notice = { NOTICE_REFUSED, sandbox->wants_rebuilding, *error };

    sandbox->refused = true;
    kill_everything(sandbox);
    stop_building(sandbox);
    sandbox_notify(sandbox, &notice, sizeof notice, NULL);
}

static void await_death(struct sandbox *sandbox, const struct process_handle *process, event_callback_fn then)
{
    event_drop(&sandbox->death);
    sandbox->death = must(event_new(sandbox->set->base, process->pidfd, EV_READ, then, sandbox));
    event_add(sandbox->death, NULL);
}

static void on_all_dead(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;

    if (process_is_alive(&sandbox->family.sweeper))
        await_death(sandbox, &sandbox->family.sweeper, on_all_dead);
    else
        sandbox_notify(sandbox, &sandbox->gone, sizeof sandbox->gone, NULL);
}

/* Ending a command's other processes is the work of the session's supervisor, and here it is seen to be done. */
static void on_emptying(EVENT_ARGUMENTS(context))
{
    struct sandbox *command = context;
    struct cgroup_place place;

    family_place(&command->family, &place);
    event_drop(&command->death);
    if (!cgroup_has_members(&place)) {
        command->gone.overloaded = command->session->gone.overloaded;
        on_all_dead(-1, 0, command);
        return;
    }
    if (command->killed_us > 0 && monotonic_us() - command->killed_us > EMPTYING_MS * 1000ULL)
        kill_supervisor(command->session);
    command->death = must(evtimer_new(command->set->base, on_emptying, command));
    timer_start(command->death, command->killed_us > 0 ? EMPTYING_PAUSE_MS : REMOVAL_PAUSE_MS);
}

/* Pid 1's pidfd turns readable only when every other process of its namespace has been reaped. */
static void on_supervisor_dead(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;

    if (process_is_alive(&sandbox->proxy.process)) {
        process_kill(&sandbox->proxy.process);
        await_death(sandbox, &sandbox->proxy.process, on_all_dead);
        return;
    }
    sandbox->gone.proxy_died = sandbox->family.network == NETWORK_PROXY;
    on_all_dead(-1, 0, sandbox);
}

void sandbox_watch(struct sandbox *sandbox, uint64_t checked_us)
{
    bool is_session = sandbox->family.kind == KIND_SESSION;

    stop_building(sandbox);
    sandbox->phase = is_session ? PHASE_OPEN : PHASE_HANDED_OVER;
    sandbox->checked_us = checked_us;
    sandbox_kill_at(sandbox,
                    checked_us + (RELEASE_MS + sandbox->prepare.limits.of[LIMIT_WALL_MS] + BACKSTOP_MS) * 1000);
    await_death(sandbox, &sandbox->family.supervisor, sandbox->session ? on_emptying : on_supervisor_dead);
    shares_set_dormant(&sandbox->set->shares, &sandbox->member, is_session);
}

/*
 * The core may move the deadline if it is late in starting the clock, and to give the sandbox time for its files. It
 * may extend a session as far as the grant allows.
 */
static uint64_t latest_deadline_us(const struct sandbox *sandbox)
{
    const struct client_key *key = config_find_key(sandbox->set->config, sandbox->prepare.key_id);
    uint64_t life_ms = sandbox->prepare.limits.of[LIMIT_WALL_MS];

    if (sandbox->family.kind == KIND_SESSION && key)
        life_ms = key->grant.session_life_ms;
    return sandbox->checked_us + (RELEASE_MS + life_ms + BACKSTOP_MS + COLLECT_MS) * 1000;
}

void sandbox_kill_at(struct sandbox *sandbox, uint64_t deadline_us)
{
    if (deadline_us == 0) {
        event_del(sandbox->deadline);
        kill_supervisor(sandbox);
        return;
    }
    uint64_t now_us = monotonic_us();
    deadline_us = MIN(deadline_us, latest_deadline_us(sandbox));
    /* Not by the timer: starting it again and again would keep it from firing. */
    if (deadline_us <= now_us) {
        on_deadline(-1, 0, sandbox);
        return;
    }
    event_base_update_cache_time(sandbox->set->base);
    timer_start(sandbox->deadline, (deadline_us - now_us) / 1000 + TIMER_SLACK_MS);
}

void sandbox_end_for_memory(void *context)
{
    struct sandbox *sandbox = context;
    struct error error;

    if (phase_is_handed_over(sandbox->phase)) {
        sandbox->gone.overloaded = process_is_alive(&sandbox->family.supervisor);
        kill_supervisor(sandbox);
    } else if (!sandbox->refused) {
        error_set(&error, REASON_BUSY,
                  "the sandboxes' memory is used up; try again shortly, or raise max_memory_bytes");
        sandbox_refuse(sandbox, &error);
    }
}

static void give_up(struct sandbox *sandbox)
{
    /* To kill a command's supervisor is to have its session end the servers that the command has left behind. */
    bool may_leave = sandbox->phase == PHASE_HANDED_OVER &&
                     (sandbox->session ? sandbox->session->core >= 0 : sandbox->family.launcher > 0);

    shares_leave(&sandbox->set->shares, &sandbox->member);
    event_drop(&sandbox->requests);
    event_drop(&sandbox->death);
    sandbox->set->in_use -= sandbox->core >= 0 && !sandbox->session;
    fd_drop(&sandbox->core);
    fd_drop(&sandbox->door);
    process_kill(&sandbox->proxy.process);
    if (!may_leave)
        kill_everything(sandbox);
    else if (sandbox->session)
        await_death(sandbox, &sandbox->family.supervisor, on_clear_up);
    stop_building(sandbox);
    sandbox->attempts = 0;
    timer_start(sandbox->clear_up, may_leave ? EXIT_GRACE_MS : 0);
}

void sandbox_abandon(struct sandbox *sandbox)
{
    struct sandbox *command;

    give_up(sandbox);
    LIST_FOREACH(command, &sandbox->commands, sibling)
        give_up(command);
}

void sandboxes_destroy(struct sandboxes *set)
{
    struct sandbox *sandbox;

    LIST_FOREACH(sandbox, &set->all, link) {
        kill_everything(sandbox);
        sandbox_abandon(sandbox);
    }
}

void sandboxes_renew_secrets(void *context)
{
    const struct sandboxes *set = context;
    const struct sandbox *sandbox;

    LIST_FOREACH(sandbox, &set->all, link)
        proxy_renew_secrets(&sandbox->proxy, set->config, sandbox->prepare.key_id, sandbox->hosts);
}

void sandboxes_note_reaped(struct sandboxes *set, pid_t child)
{
    struct sandbox *sandbox;

    LIST_FOREACH(sandbox, &set->all, link) {
        if (sandbox->family.launcher != child)
            continue;
        sandbox->family.launcher = 0;
        process_kill(&sandbox->family.supervisor);
        if (sandbox->core < 0)
            on_clear_up(-1, 0, sandbox);
        return;
    }
}
