#include "daemon/monitor/sandbox/build.h"

#include "daemon/monitor/sandbox/authorize.h"
#include "daemon/monitor/sandbox/failure.h"
#include "daemon/monitor/sandbox/session.h"
#include "daemon/monitor/sandbox/spawn.h"

#include <fcntl.h>
#include <sys/socket.h>

#define CLAIM_PAUSE_MS 4
#define CLAIM_ATTEMPTS 250

/* At each step again, since the configuration may have been reloaded while the sandbox waited. */
static int check_grant(const struct sandbox *sandbox, struct error *error)
{
    const struct prepare_request *prepare = &sandbox->prepare;
    const struct sandbox *head = sandbox->session ? sandbox->session : sandbox;

    if (strcmp(prepare->key_id, head->prepare.key_id) != 0)
        return error_set(error, REASON_UNKNOWN_SESSION, "the session is another key's");
    if (authorize(sandbox->set->config, prepare->key_id, sandbox->family.kind, head->spec, head->hosts,
                  &prepare->limits, error) < 0)
        return -1;
    if (sandbox->family.kind == KIND_SESSION)
        return session_check_room(sandbox->set, prepare->key_id, error);
    return sandbox->session ? session_check_command(sandbox, error) : 0;
}

static bool has_own_proxy(const struct sandbox *sandbox)
{
    return sandbox->family.network == NETWORK_PROXY && !sandbox->session;
}

/* The inner door: the task's pipe leaves the monitor here, and nowhere else. It follows inspect_ready. */
static int hand_over(struct sandbox *sandbox, const struct ready *ready, struct checked_notice *notice,
                     struct error *error)
{
    struct passed_fds ends = { HANDOVER_COUNT - !has_own_proxy(sandbox) };
    char next;

    if (recv(sandbox->ends[HANDOVER_CHANNEL], &next, 1, MSG_PEEK | MSG_DONTWAIT) >= 0)
        return error_launcher(error, "the sandbox did not wait in silence after READY");
    notice->type = NOTICE_CHECKED;
    notice->serial = sandbox->family.serial;
    notice->checked_us = monotonic_us();
    memcpy(&notice->sandbox, ready, ready_size(ready));
    memcpy(ends.fds, sandbox->ends, sizeof sandbox->ends);
    if (sandbox_notify(sandbox, notice, sizeof *notice, &ends) < 0)
        return error_set(error, REASON_BUSY, "the daemon cannot pass on a sandbox now (%s); try again shortly",
                         strerror(errno));
    if (sandbox->family.passes_network_on)
        sandbox->network = openat(sandbox->family.workload.proc, namespace_links[NAMESPACE_NET], O_RDONLY | O_CLOEXEC);
    sandbox_watch(sandbox, notice->checked_us);
    return 0;
}

static int check(struct sandbox *sandbox, const struct ready *ready, struct error *error)
{
    sandbox->family.task_pipe = sandbox->ends[HANDOVER_TASK];
    return check_grant(sandbox, error) < 0 ? -1 : inspect_ready(&sandbox->family, ready, error);
}

/* Meanwhile the grant may have changed, and the launcher's pid have become another's. */
void build_note_inspected(void *context, int status, struct error *error)
{
    struct sandbox *sandbox = context;

    if (sandbox->family.launcher == 0)
        status = error_launcher(error, "the sandbox died before it was ready");
    if (check_grant(sandbox, error) < 0 || status < 0 ||
        hand_over(sandbox, sandbox->measured, &(struct checked_notice){ 0 }, error) < 0)
        sandbox_refuse(sandbox, error);
}

static void on_proxy_report(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;
    struct checked_notice notice = { 0 };
    struct error error;

    event_drop(&sandbox->proxy_report);
    if (proxy_check(&sandbox->proxy, sandbox->set->host, &notice.proxy, &error) < 0 ||
        proxy_seal_stats(sandbox->ends[HANDOVER_PROXY_STATS], &error) < 0 ||
        check(sandbox, sandbox->measured, &error) < 0 || hand_over(sandbox, sandbox->measured, &notice, &error) < 0)
        sandbox_refuse(sandbox, &error);
}

/*
 * Returns 1 with the id, or 0 if `id_retry` is to try again. A sandbox keeps its ids for a moment after its answer, so
 * a small range may be full only for that moment.
 */
static int claim_id(struct sandbox *sandbox, uid_t *id)
{
    if (ids_claim(&sandbox->set->host->ids, &sandbox->set->config->settings, id) == 0)
        return 1;
    if (errno != EADDRINUSE || ++sandbox->attempts >= CLAIM_ATTEMPTS)
        return -1;
    timer_start(sandbox->id_retry, CLAIM_PAUSE_MS);
    return 0;
}

static int start_proxy(struct sandbox *sandbox, struct error *error)
{
    const struct sandboxes *set = sandbox->set;
    int claimed = claim_id(sandbox, &sandbox->proxy.id);

    if (claimed < 0)
        return error_control(error, CONTROL_NETWORK, "cannot start " PROXY_PROGRAM ": %s",
                             errno == EADDRINUSE ? "uid_range has no id left for it" : strerror(errno));
    if (claimed == 0)
        return 0;
    sandbox->proxy.has_secrets = sandbox->spec->has_secrets;
    if (proxy_start(&sandbox->proxy, set->host, set->config, sandbox->prepare.key_id, sandbox->hosts,
                    &sandbox->ends[HANDOVER_PROXY_STATS], error) < 0)
        return -1;
    sandbox->proxy_report = must(event_new(set->base, sandbox->proxy.channel, EV_READ, on_proxy_report, sandbox));
    event_add(sandbox->proxy_report, NULL);
    return 0;
}

static int take_ready(struct sandbox *sandbox, const struct ready *ready, struct error *error)
{
    struct sandboxes *set = sandbox->set;

    if (has_own_proxy(sandbox)) {
        sandbox->measured = ready_copy(ready);
        return check_grant(sandbox, error) < 0 ? -1 : start_proxy(sandbox, error);
    }
    /* A thread would only delay a run that is alone. */
    if (!sandbox->is_awaited || set->awaited == 1 || set->inspector.chore.busy)
        return check(sandbox, ready, error) < 0 ? -1 : hand_over(sandbox, ready, &(struct checked_notice){ 0 }, error);
    sandbox->measured = ready_copy(ready);
    event_del(sandbox->reports);
    inspector_start(&set->inspector, sandbox, &sandbox->family, sandbox->measured);
    return 0;
}

static void join_shares(struct sandbox *sandbox)
{
    if (sandbox->parked && sandbox->phase == PHASE_PREPARED && !sandbox->session)
        shares_join(&sandbox->set->shares, &sandbox->member, sandbox, sandbox->family.serial, &sandbox->prepare);
}

static int take_parked(struct sandbox *sandbox, struct passed_fds *passed, struct error *error)
{
    const uint32_t parked = NOTICE_PARKED;

    if (sandbox->family.supervisor.pidfd >= 0 || passed->count < 2)
        return error_launcher(error, "the launcher did not name its processes exactly once");
    size_t next = 2;
    if (sandbox->family.has_sweeper && passed->count > next && sandbox->family.sweeper.pidfd < 0)
        sandbox->family.sweeper.pidfd = fd_release(&passed->fds[next++]);
    if (passed->count > next && sandbox->family.kind == KIND_SESSION && sandbox->door < 0)
        sandbox->door = fd_release(&passed->fds[next++]);
    if (passed->count > next && sandbox->proxy.listener < 0)
        sandbox->proxy.listener = fd_release(&passed->fds[next]);
    /* A sandbox can fail before we have looked at it. It is never handed over, and its next report says why. */
    const struct process_handle supervisor = { .pidfd = passed->fds[0] }, workload = { .pidfd = passed->fds[1] };
    if (inspect_parked(&sandbox->family, passed, error) < 0) {
        sandbox->died_unseen = !process_is_alive(&supervisor) || !process_is_alive(&workload);
        return sandbox->died_unseen ? 0 : -1;
    }
    sandbox->parked = true;
    join_shares(sandbox);
    if (sandbox->phase == PHASE_PREPARED)
        return 0;
    /* The check at release is made in full all the same, but is quicker for finding /proc's entries in the cache. */
    if (inspect_waiting(&sandbox->family, error) < 0)
        return -1;
    event_del(sandbox->ready_timeout);
    sandbox_notify(sandbox, &parked, sizeof parked, NULL);
    return 0;
}

static int take_report(struct sandbox *sandbox, struct passed_fds *passed, struct error *error)
{
    static union report report;
    ssize_t size = channel_receive(sandbox->ends[HANDOVER_CHANNEL], &report, sizeof report, passed, MSG_DONTWAIT);

    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size < 0 && errno == EMFILE)
        return error_unless_busy(error, "check a sandbox");
    if (size == 0)
        return error_launcher(error, "the sandbox died before it was ready");
    if (size < 0 || !report_is_valid(&report, (size_t)size))
        return error_launcher(error, "the launcher sent a malformed report");
    if (report.type == MESSAGE_FAILED) {
        /* A workload leaves once it has said what is wrong, and that must not be taken for a kill. */
        process_close(&sandbox->family.workload);
        sandbox->died_unseen = false;
        sandbox->wants_rebuilding = sandbox->has_used_network && report.failure.control == CONTROL_NETWORK;
        return error_from_failure(error, &report.failure);
    }
    if (report.type == MESSAGE_PARKED)
        return take_parked(sandbox, passed, error);
    if (report.type == MESSAGE_READY && sandbox->parked && sandbox->phase == PHASE_PREPARED && !sandbox->measured)
        return take_ready(sandbox, &report.ready, error);
    return error_launcher(error, "the launcher sent a report out of turn");
}

static void on_report(EVENT_ARGUMENTS(context))
{
    struct passed_fds passed = { 0 };
    struct error error;

    if (take_report(context, &passed, &error) < 0) {
        session_explain_failure(context, &error);
        sandbox_refuse(context, &error);
    }
    passed_fds_close(&passed);
}

static void on_ready_timeout(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;
    bool by_proxy = sandbox->proxy_report != NULL;
    struct error error;

    error_unavailable(&error, control_names[by_proxy ? CONTROL_NETWORK : CONTROL_DEADLINE],
                      "the %s sent no READY within %" PRIu64
                      " ms; look for a stalled mount or an overloaded host, or raise ready_timeout_ms",
                      by_proxy ? "proxy" : "sandbox", sandbox->set->config->settings.ready_timeout_ms);
    if (sandbox->session)
        error_disturbed(&error, "was stopped or starved");
    sandbox_refuse(sandbox, &error);
}

/* A sandbox that cannot be told is dying, and its channel will say so. */
static void send_limits(const struct sandbox *sandbox)
{
    const struct limits_message limits = { MESSAGE_LIMITS, sandbox->prepare.built_ahead, sandbox->prepare.limits };

    channel_send(sandbox->ends[HANDOVER_CHANNEL], &limits, sizeof limits, NULL);
}

static void hear_reports(struct sandbox *sandbox)
{
    sandbox->reports =
        must(event_new(sandbox->set->base, sandbox->ends[HANDOVER_CHANNEL], EV_READ | EV_PERSIST, on_report, sandbox));
    event_add(sandbox->reports, NULL);
}

static int start_launcher(struct sandbox *sandbox, struct error *error)
{
    int claimed = claim_id(sandbox, &sandbox->family.id);

    if (claimed < 0)
        return error_unavailable(error, control_names[CONTROL_IDENTITY],
                                 "claiming a free uid: %s; set uid_range in sallyportd.json to enough unused ids "
                                 "that this user namespace maps",
                                 strerror(errno));
    if (claimed == 0)
        return 0;
    struct host *host = sandbox->set->host;
    auto_fd int network = sandbox->family.passes_network_on ? networks_take(&host->networks) : -1;
    const struct plan_fds fds = { sandbox->spec->stored.is_job ? host->image.file
                                  : sandbox->tree              ? sandbox->tree->folder
                                                               : -1,
                                  network };

    sandbox->has_used_network = network >= 0;
    if (spawn_launcher(&sandbox->family, sandbox->spec, &fds, sandbox->ends, error) < 0)
        return -1;
    hear_reports(sandbox);
    if (sandbox->phase == PHASE_PREPARED)
        send_limits(sandbox);
    return 0;
}

static int start_with_tree(struct sandbox *sandbox, struct error *error)
{
    if (spec_has_host_system(sandbox->spec)) {
        int taken = system_tree_take(&sandbox->set->trees, &sandbox->tree_round, &sandbox->tree, error);
        if (taken <= 0)
            return taken < 0 ? error_unless_busy(error, "prepare the host's public files") : 0;
    }
    sandbox->tree_round = 0;
    return start_launcher(sandbox, error);
}

void build_resume(void *context)
{
    struct sandboxes *set = context;
    struct sandbox *sandbox;
    struct error error;

    LIST_FOREACH(sandbox, &set->all, link)
        if (sandbox->tree_round != 0 && start_with_tree(sandbox, &error) < 0)
            sandbox_refuse(sandbox, &error);
}

static void on_id_retry(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;
    struct error error;

    if ((sandbox->measured ? start_proxy(sandbox, &error) : start_launcher(sandbox, &error)) < 0)
        sandbox_refuse(sandbox, &error);
}

static int check_host(const struct sandboxes *set, const struct sandbox_spec *spec, struct error *error)
{
    if (set->stopping)
        return error_set(error, REASON_SHUTTING_DOWN,
                         "the daemon is shutting down; send the request again once it is back");
    if (!set->no_cgroup && set->host->cgroups.place.version == 0) {
        *error = set->host->cgroups.trouble;
        return -1;
    }
    if (spec->stored.is_job && set->host->image.file < 0)
        return error_launcher(error,
                              "sallyport-image could not be loaded when the daemon started; install Sallyport again");
    if (set->host->guard.in_system && spec_has_host_system(spec))
        return error_unavailable(
            error, control_names[CONTROL_ROOT],
            "the daemon's keys, state or socket lie in /usr, which every sandbox sees; move them elsewhere");
    return 0;
}

static void start_clock(struct sandbox *sandbox)
{
    sandbox->ready_timeout = must(evtimer_new(sandbox->set->base, on_ready_timeout, sandbox));
    timer_start(sandbox->ready_timeout, sandbox->set->config->settings.ready_timeout_ms);
}

void build_launch(struct sandbox *sandbox, const struct launch_request *launch)
{
    const char *key_id = launch->key_id;
    const struct sandboxes *set = sandbox->set;
    enum sandbox_kind kind = sandbox->spec->session ? KIND_SESSION : KIND_RUN;
    struct error error;

    sandbox->family.kind = kind;
    sandbox->family.network = sandbox->spec->network;
    sandbox->family.has_sweeper = spec_has_sweeper(sandbox->spec);
    /* A pair could not be built again, should its namespace prove touched. */
    sandbox->family.passes_network_on = kind == KIND_RUN && !launch->is_all_new &&
                                        sandbox->family.pipes[0].inode == 0 &&
                                        networks_suit(&set->host->networks, sandbox->spec);
    sandbox->id_retry = must(evtimer_new(set->base, on_id_retry, sandbox));
    start_clock(sandbox);
    if (authorize(set->config, key_id, kind, sandbox->spec, NULL, NULL, &error) < 0 ||
        check_host(set, sandbox->spec, &error) < 0 ||
        (kind == KIND_SESSION && session_check_room(set, key_id, &error) < 0) || start_with_tree(sandbox, &error) < 0)
        sandbox_refuse(sandbox, &error);
}

void build_join(struct sandbox *sandbox, uint64_t session)
{
    struct error error;

    start_clock(sandbox);
    if (session_add_command(sandbox, session, &error) < 0)
        sandbox_refuse(sandbox, &error);
    else
        hear_reports(sandbox);
}

void build_prepare(struct sandbox *sandbox)
{
    struct error error;

    /* The core then asks for a fresh one. */
    if (sandbox->prepare.built_ahead &&
        (sandbox->tree_round != 0 || system_tree_is_stale(&sandbox->set->trees, sandbox->tree))) {
        error_control(&error, CONTROL_ROOT, "the host's files have changed since the sandbox was built");
        sandbox_refuse(sandbox, &error);
        return;
    }
    sandbox->is_awaited = sandbox->family.kind == KIND_RUN;
    sandbox->set->awaited += sandbox->is_awaited;
    join_shares(sandbox);
    if (sandbox->reports)
        send_limits(sandbox);
    timer_start(sandbox->ready_timeout, sandbox->set->config->settings.ready_timeout_ms);
}
