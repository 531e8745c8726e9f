#include "daemon/core/sandbox/sandbox.h"

#include "daemon/core/sandbox/measured.h"

#include <sys/socket.h>

#define MAX_OVERTAKINGS 256 /* during each, the monitor takes more of the session's requests */

static int refuse_busy(struct error *error)
{
    return error_set(error, REASON_BUSY, "the daemon cannot start a sandbox now (%s); try again shortly",
                     strerror(errno));
}

/* If the monitor has dropped the channel, reading it will say so. */
static void request(const struct sandbox *sandbox, const void *message, size_t size)
{
    channel_send(sandbox->monitor, message, size, NULL);
}

static bool has_room(const struct sandbox *sandbox, const void *message, size_t size)
{
    if (channel_send(sandbox->monitor, message, size, NULL) == 0 || errno != EAGAIN)
        return true;
    event_add(sandbox->writable, NULL);
    return false;
}

/* A session's key can ask for changes faster than the monitor takes them, so only the latest of each kind is kept. */
static void tell_changes(EVENT_ARGUMENTS(context))
{
    struct sandbox *sandbox = context;
    const struct kill_request kill = { REQUEST_KILL_AT, .deadline_us = sandbox->kill_at_us };
    const uint32_t change = sandbox->wants_frozen ? REQUEST_FREEZE : REQUEST_THAW;

    if (sandbox->kill_is_owed && has_room(sandbox, &kill, sizeof kill))
        sandbox->kill_is_owed = false;
    if (sandbox->wants_frozen == sandbox->is_frozen || (sandbox->wants_frozen && sandbox->awaits_frozen) ||
        !has_room(sandbox, &change, sizeof change))
        return;
    sandbox->is_frozen = sandbox->wants_frozen;
    sandbox->awaits_frozen |= sandbox->is_frozen;
}

static void take_frozen(struct sandbox *sandbox)
{
    sandbox->awaits_frozen = false;
    if (sandbox->wants_frozen && sandbox->is_frozen)
        sandbox->listener->frozen(sandbox->owner);
    else
        tell_changes(-1, 0, sandbox);
}

void sandbox_ignore_reports(struct sandbox *sandbox)
{
    event_drop(&sandbox->reports);
}

/* What a dead supervisor sent before it died is read first. */
static void on_report(EVENT_ARGUMENTS(context))
{
    static union report report;
    struct sandbox *sandbox = context;

    ssize_t size = channel_receive(sandbox->ends[HANDOVER_CHANNEL], &report, sizeof report, NULL, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN && sandbox->gone.type == 0)
        return;
    bool valid = size > 0 && report_is_valid(&report, (size_t)size);
    if (!valid)
        sandbox_ignore_reports(sandbox);
    if (sandbox->gone.type != 0)
        event_active(sandbox->notices, EV_TIMEOUT, 0);
    sandbox->listener->report(sandbox->owner, valid ? &report : NULL, valid ? (size_t)size : 0);
}

static void announce_end(struct sandbox *sandbox)
{
    event_del(sandbox->notices);
    if (sandbox->reports)
        event_active(sandbox->reports, EV_READ, 0);
    else
        sandbox->listener->gone(sandbox->owner);
}

struct proxy_stats *sandbox_read_traffic(const struct sandbox *sandbox)
{
    struct proxy_stats *stats = must(malloc(sizeof *stats));

    if (pread(sandbox_head(sandbox)->ends[HANDOVER_PROXY_STATS], stats, sizeof *stats, 0) == (ssize_t)sizeof *stats)
        return stats;
    free(stats);
    return NULL;
}

static void take_over(struct sandbox *sandbox, const struct checked_notice *notice, const struct passed_fds *passed)
{
    memcpy(sandbox->ends, passed->fds, passed->count * sizeof *passed->fds);
    sandbox->writable = must(event_new(sandbox->source->base, sandbox->monitor, EV_WRITE, tell_changes, sandbox));
    sandbox->serial = notice->serial;
    sandbox->checked_us = notice->checked_us;
    sandbox->measured = ready_copy(&notice->sandbox);
    if (sandbox->spec->network == NETWORK_PROXY && sandbox->session)
        sandbox->traffic_before = sandbox_read_traffic(sandbox);
    else if (sandbox->spec->network == NETWORK_PROXY)
        sandbox->proxy_measured = ready_copy(&notice->proxy);
    sandbox->reports = must(
        event_new(sandbox->source->base, sandbox->ends[HANDOVER_CHANNEL], EV_READ | EV_PERSIST, on_report, sandbox));
    event_add(sandbox->reports, NULL);
    sandbox->listener->checked(sandbox->owner);
}

static void on_notice(evutil_socket_t fd, short kinds, void *context);

static int send_first_request(const struct sandbox *sandbox, const char *key_id)
{
    static struct launch_request message;

    if (sandbox->session) {
        const struct join_request join = { REQUEST_JOIN, .session = sandbox->session->serial };
        return channel_send(sandbox->monitor, &join, sizeof join, NULL);
    }
    message.type = REQUEST_LAUNCH;
    message.is_all_new = sandbox->is_all_new;
    memcpy(message.key_id, key_id, sizeof message.key_id);
    memcpy(&message.spec, sandbox->spec, spec_size(sandbox->spec));
    return channel_send(sandbox->monitor, &message, launch_request_size(&message), NULL);
}

/* Returns the monitor's end, in which the first request waits. */
static int open_channel(struct sandbox *sandbox, const char *key_id)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return -1;
    sandbox->monitor = pair[0];
    auto_fd int theirs = pair[1];
    return send_first_request(sandbox, key_id) < 0 ? -1 : fd_release(&theirs);
}

/* One sandbox, or the two of a pair. The main channel carries little, so sending on it seldom waits. */
static int launch(struct sandbox **sandboxes, size_t count, const char *key_id, struct error *error)
{
    const uint32_t type = count == 1 ? REQUEST_NEW_SANDBOX : REQUEST_NEW_PAIR;
    __attribute__((cleanup(passed_fds_close))) struct passed_fds theirs = { 0 };

    for (; theirs.count < count; theirs.count++)
        if ((theirs.fds[theirs.count] = open_channel(sandboxes[theirs.count], key_id)) < 0)
            return refuse_busy(error);
    if (channel_send(sandboxes[0]->source->monitor, &type, sizeof type, &theirs) < 0)
        return refuse_busy(error);
    for (struct sandbox **each = sandboxes; each < sandboxes + count; each++) {
        (*each)->notices =
            must(event_new((*each)->source->base, (*each)->monitor, EV_READ | EV_PERSIST, on_notice, *each));
        event_add((*each)->notices, NULL);
    }
    return 0;
}

static void request_preparing(const struct sandbox *sandbox)
{
    if (sandbox->hosts)
        request(sandbox, sandbox->hosts, sizeof *sandbox->hosts);
    request(sandbox, &sandbox->prepare, sizeof sandbox->prepare);
}

/* The monitor takes requests from its channels in turn, so a command can reach it before its session's thaw. */
static bool overtook_thaw(struct sandbox *sandbox, const struct error *error)
{
    return error->reason == REASON_SESSION_PAUSED && sandbox->session && !sandbox->session->wants_frozen &&
           sandbox->overtakings++ < MAX_OVERTAKINGS;
}

/* What went wrong may be the sandbox's age, or a used part. No task has left, so one that is all new gets its turn. */
static void take_refusal(struct sandbox *sandbox, bool wants_rebuilding, struct error *error)
{
    bool tries_again = sandbox->prepare.built_ahead || ((wants_rebuilding || overtook_thaw(sandbox, error)) &&
                                                        sandbox->prepare.type == REQUEST_PREPARE);

    event_drop(&sandbox->notices);
    fd_drop(&sandbox->monitor);
    sandbox->prepare.built_ahead = sandbox->built_ahead = false;
    sandbox->is_all_new = true;
    if (tries_again && launch(&sandbox, 1, sandbox->prepare.key_id, error) == 0)
        request_preparing(sandbox);
    else
        sandbox->listener->refused(sandbox->owner, error);
}

static void on_notice(EVENT_ARGUMENTS(context))
{
    static union notice notice;
    struct sandbox *sandbox = context;
    struct passed_fds passed;
    struct error error;

    if (sandbox->gone.type != 0) {
        announce_end(sandbox);
        return;
    }
    ssize_t size = channel_receive(sandbox->monitor, &notice, sizeof notice, &passed, 0);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0 && sandbox->measured) {
        event_del(sandbox->notices); /* the monitor is ending the daemon */
    } else if (size <= 0) {
        error_set(&error, REASON_BUSY, "the daemon is out of descriptors; try again shortly");
        take_refusal(sandbox, false, &error);
    } else if (notice.type == NOTICE_REFUSED) {
        take_refusal(sandbox, notice.refusal.wants_rebuilding, &notice.refusal.error);
    } else if (notice.type == NOTICE_CHECKED) {
        take_over(sandbox, &notice.checked, &passed);
    } else if (notice.type == NOTICE_GONE) {
        sandbox->gone = notice.gone;
        announce_end(sandbox);
    } else if (notice.type == NOTICE_FROZEN) {
        take_frozen(sandbox);
    } else {
        sandbox->parked = true;
        if (sandbox->listener->parked)
            sandbox->listener->parked(sandbox->owner);
    }
}

static struct sandbox *sandbox_new(const struct sandbox_source *source, const struct sandbox *session,
                                   const struct sandbox_spec *spec)
{
    struct sandbox *sandbox = must(calloc(1, sizeof *sandbox));

    sandbox->source = source;
    sandbox->session = session;
    sandbox->monitor = -1;
    sandbox->spec = spec_copy(spec);
    memset(sandbox->ends, -1, sizeof sandbox->ends);
    return sandbox;
}

static struct sandbox *open_one(struct sandbox *sandbox, const char *key_id, struct error *error)
{
    if (launch(&sandbox, 1, key_id, error) == 0)
        return sandbox;
    sandbox_close(sandbox);
    return NULL;
}

int sandbox_open_pair(const struct sandbox_source *source, const struct sandbox_spec specs[2], const char *key_id,
                      struct sandbox *out[2], struct error *error)
{
    out[0] = sandbox_new(source, NULL, &specs[0]);
    out[1] = sandbox_new(source, NULL, &specs[1]);
    if (launch(out, 2, key_id, error) == 0)
        return 0;
    sandbox_close(out[0]);
    sandbox_close(out[1]);
    return -1;
}

struct sandbox *sandbox_open(const struct sandbox_source *source, const struct sandbox_spec *spec, const char *key_id,
                             struct error *error)
{
    return open_one(sandbox_new(source, NULL, spec), key_id, error);
}

struct sandbox *sandbox_open_spare(const struct sandbox_source *source, const struct sandbox_spec *spec,
                                   const char *key_id, bool will_wait)
{
    struct sandbox *sandbox = sandbox_new(source, NULL, spec);
    struct error unused;

    /* Measuring a used part takes time at release, which one that waits is there to save. */
    sandbox->is_all_new = will_wait;
    return open_one(sandbox, key_id, &unused);
}

struct sandbox *sandbox_open_within(const struct sandbox *session, struct error *error)
{
    return open_one(sandbox_new(session->source, session, session->spec), session->prepare.key_id, error);
}

void sandbox_close_streams(struct sandbox *sandbox)
{
    for (size_t i = 0; i < COUNT(sandbox->ends); i++)
        if (i != HANDOVER_CHANNEL && i != HANDOVER_PROXY_STATS)
            fd_drop(&sandbox->ends[i]);
}

void sandbox_freeze(struct sandbox *sandbox, bool frozen)
{
    sandbox->wants_frozen = frozen;
    tell_changes(-1, 0, sandbox);
    /* The thaw in between was never sent, so the answer that came already still holds. */
    if (frozen && sandbox->is_frozen && !sandbox->awaits_frozen)
        sandbox->listener->frozen(sandbox->owner);
}

void sandbox_close(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    event_drop(&sandbox->notices);
    event_drop(&sandbox->reports);
    event_drop(&sandbox->writable);
    fd_drop(&sandbox->monitor);
    for (size_t i = 0; i < COUNT(sandbox->ends); i++)
        fd_drop(&sandbox->ends[i]);
    free(sandbox->spec);
    free(sandbox->hosts);
    free(sandbox->measured);
    free(sandbox->proxy_measured);
    free(sandbox->traffic_before);
    free(sandbox);
}

void sandbox_adopt(struct sandbox *sandbox, const struct sandbox_listener *listener, void *owner)
{
    sandbox->listener = listener;
    sandbox->owner = owner;
}

void sandbox_prepare(struct sandbox *sandbox, const char *key_id, const struct scope *scope,
                     const struct limits *limits, bool waited)
{
    sandbox->built_ahead = sandbox->parked;
    sandbox->prepare = (struct prepare_request){ REQUEST_PREPARE, waited, .limits = *limits };
    memcpy(sandbox->prepare.key_id, key_id, sizeof sandbox->prepare.key_id);
    if (scope->network == NETWORK_PROXY) {
        struct hosts_request *hosts = sandbox->hosts = must(calloc(1, sizeof *hosts));
        hosts->type = REQUEST_ALLOW_HOSTS;
        for (size_t i = 0; i < scope->host_count; i++)
            hosts->count += !rule_parse(scope->hosts[i], &hosts->rules[hosts->count]);
        for (size_t i = 0; i < scope->secret_count; i++)
            hosts->secrets[hosts->secret_count++] = scope->secrets[i];
    }
    request_preparing(sandbox);
}

void sandbox_send(struct sandbox *sandbox, const void *message, size_t size)
{
    /* EPIPE is a supervisor that has said why it left, which a kill could cut short. */
    if (channel_send(sandbox->ends[HANDOVER_CHANNEL], message, size, NULL) < 0 && errno != EPIPE && errno != ECONNRESET)
        sandbox_kill(sandbox);
}

/* If this fails, the pipe's reader finds it empty. */
void sandbox_send_snapshot(struct sandbox *sandbox, int pipe)
{
    const uint32_t snapshot = MESSAGE_SNAPSHOT;

    channel_send(sandbox->ends[HANDOVER_CHANNEL], &snapshot, sizeof snapshot, &(struct passed_fds){ 1, { pipe } });
}

static void request_kill(struct sandbox *sandbox, uint64_t deadline_us)
{
    if (!sandbox->kill_is_owed || sandbox->kill_at_us != 0)
        sandbox->kill_at_us = deadline_us;
    sandbox->kill_is_owed = true;
    tell_changes(-1, 0, sandbox);
}

void sandbox_kill_in(struct sandbox *sandbox, uint64_t ms)
{
    request_kill(sandbox, monotonic_us() + ms * 1000);
}

void sandbox_kill(struct sandbox *sandbox)
{
    request_kill(sandbox, 0);
}

bool sandbox_output_is_whole(const struct sandbox *sandbox)
{
    uint64_t signaled;
    return read(sandbox->ends[HANDOVER_FLUSHED], &signaled, sizeof signaled) > 0;
}

bool sandbox_helpers_may_live(const struct sandbox *sandbox)
{
    return !sandbox->session && (sandbox->proxy_measured || spec_has_sweeper(sandbox->spec)) && sandbox->gone.type == 0;
}

uint64_t sandbox_usage(const struct sandbox *sandbox, enum cgroup_figure figure)
{
    return usage_read(sandbox->source->cgroups, sandbox_head(sandbox)->serial, sandbox->session ? sandbox->serial : 0,
                      figure);
}

struct json_object *sandbox_controls(const struct sandbox *sandbox)
{
    /* The launcher has seen that just this image's layers are mounted. */
    bool has_image = measured_number(sandbox->measured, CONTROL_ROOT, "layers") > 0;

    return measured_to_json(sandbox->measured, sandbox_head(sandbox)->proxy_measured,
                            has_image ? sandbox->spec->stored.digest : NULL);
}

void sandbox_put_unmatched(const struct sandbox *sandbox, struct json_object *answer)
{
    uint64_t bits = measured_number(sandbox->measured, CONTROL_WORKSPACE, "unmatched_bits");
    struct json_object *list = bits ? put_array(answer, "unmatched") : NULL;

    FOR_EACH_PATH_RULE(rule, sandbox->spec->path_rules, sandbox->spec->path_rules_bytes) {
        if (!path_rule_is_named(rule))
            continue;
        if (bits & 1)
            put_string(append_object(list), path_rule_flags(rule) & PATH_HIDE ? "hide" : "protect",
                       path_rule_pattern(rule));
        bits >>= 1;
    }
}
