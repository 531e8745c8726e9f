#include "daemon/config/grant.h"

#include "daemon/config/ceilings.h"
#include "daemon/config/cores.h"
#include "proto/base/timestamp.h"
#include "proto/wire/scope_field.h"

#include <inttypes.h>
#include <stdio.h>

#define PAIR_STDERR_BYTES (4 * MIB)
#define USUAL_TTL_MS (3600 * 1000ULL)
#define JOB_WALL_MS (3600 * 1000ULL)
#define JOB_REPORT_BYTES MIB

struct match {
    const struct granted_folder *folder;
    const char *below;
};

/* The outermost folder is the one that leaves the most of the path below it. */
static void match_folders(const struct granted_folder *folders, size_t count, const char *path, struct match *best)
{
    for (size_t i = 0; i < count; i++) {
        const char *spellings[] = { folders[i].real, folders[i].written };
        for (size_t j = 0; j < COUNT(spellings); j++) {
            const char *below = path_below(path, spellings[j]);
            if (below && (!best->folder || below < best->below))
                *best = (struct match){ &folders[i], below };
        }
    }
}

const struct granted_folder *grant_find_folder(const struct grant *grant, const char *path, bool write,
                                               const char **below)
{
    struct match best = { 0 };

    match_folders(grant->write, grant->write_count, path, &best);
    if (!write)
        match_folders(grant->read, grant->read_count, path, &best);
    if (below)
        *below = best.below;
    return best.folder;
}

static int check_folder(const struct grant *grant, const char *field, const char *path, bool write, struct error *error)
{
    const char *access = write ? "write" : "read";

    if (!path || grant_find_folder(grant, path, write, NULL))
        return 0;
    bool readable = grant_find_folder(grant, path, false, NULL) != NULL;
    const char *lesser =
        strstr(field, "mounts") ? "ask for mode \"ro\", or " : "ask for mode \"ro\" or \"overlay\", or ";
    return error_set(error, REASON_SCOPE_DENIED,
                     "%s: this key may not %s %.300s; %sthe operator can add that folder to \"%s\" in the key's grant",
                     field, access, path, readable ? lesser : "", access);
}

static int check_folders(const struct grant *grant, const struct scope *scope, struct error *error)
{
    if (check_folder(grant, "scope.workspace.path", scope->workspace, scope->workspace_mode == WORKSPACE_RW, error) < 0)
        return -1;
    for (size_t i = 0; i < scope->mount_count; i++) {
        char field[FIELD_NAME_BYTES];
        (void)snprintf(field, sizeof(field), "scope.mounts[%zu].path", i);
        if (check_folder(grant, field, scope->mounts[i].path, scope->mounts[i].writable, error) < 0)
            return -1;
    }
    return check_folder(grant, "scope.root", scope->root, false, error);
}

static bool host_is_granted(const struct grant *grant, const char *host)
{
    struct destination asked;

    if (rule_parse(host, &asked))
        return false;
    for (size_t i = 0; i < grant->host_count; i++)
        if (rule_covers(&grant->hosts[i], &asked))
            return true;
    return false;
}

static int check_ports(const char *name, const struct port_list *granted, const struct port_list *asked,
                       struct error *error)
{
    for (uint32_t i = 0; i < asked->count; i++)
        if (!port_list_has(granted, asked->ports[i]))
            return error_set(error, REASON_SCOPE_DENIED,
                             "scope.network.%s: port %u is not granted; the operator can add it to \"ports\": "
                             "{\"%s\": [...]} in the key's grant",
                             name, asked->ports[i], name);
    return 0;
}

static int check_network(const struct grant *grant, const struct scope *scope, struct error *error)
{
    for (size_t i = 0; i < scope->host_count; i++)
        if (!host_is_granted(grant, scope->hosts[i]))
            return error_set(error, REASON_SCOPE_DENIED,
                             "scope.network.hosts[%zu]: %s is not granted; the operator can add it to \"hosts\" in the "
                             "key's grant",
                             i, scope->hosts[i]);
    if (check_ports("connect", &grant->connect, &scope->connect, error) < 0 ||
        check_ports("bind", &grant->bind, &scope->bind, error) < 0)
        return -1;

    /* A mode gives something even with empty lists: "ports" shares the host's network namespace. */
    bool lacks_hosts = scope->network == NETWORK_PROXY && grant->host_count == 0;
    bool lacks_ports = scope->network == NETWORK_PORTS && grant->connect.count + grant->bind.count == 0;
    if (lacks_hosts || lacks_ports)
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.network.mode: this key may not use that mode; the operator can add \"%s\" to its grant",
                         lacks_hosts ? "hosts" : "ports");
    return 0;
}

static int check_secrets(const struct grant *grant, const struct scope *scope, struct error *error)
{
    for (size_t i = 0; i < scope->secret_count; i++)
        if (!grant_find_secret(grant, scope->secrets[i].name))
            return error_set(error, REASON_SCOPE_DENIED,
                             "scope.secrets[%zu]: %s is not granted; the operator can add it, with its hosts, to "
                             "\"secrets\" in the key's grant",
                             i, scope->secrets[i].name);
    return 0;
}

bool grant_is_imposed_on(const struct grant *grant, const struct sandbox_spec *spec)
{
    FOR_EACH_PATH_RULE(rule, grant->path_rules.data, grant->path_rules.size) {
        bool found = spec->folder_count == 0;
        FOR_EACH_PATH_RULE(other, spec->path_rules, spec->path_rules_bytes)
            found |= strcmp(rule, other) == 0;
        if (!found)
            return false;
    }
    return true;
}

int grant_check_cpus(const struct grant *grant, uint32_t cpus, struct error *error)
{
    if (cpus > grant->max_cpus)
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.cpus: %u is more than the %u that this key may hold; ask for fewer, or the operator "
                         "can raise \"max_cpus\" in its grant",
                         cpus, grant->max_cpus);
    if (cpus > 0 && cpus > (uint32_t)CPU_COUNT(pinnable_cores()))
        return error_set(error, REASON_SCOPE_DENIED, "scope.cpus: %u is more than the %d that %s; ask for fewer", cpus,
                         CPU_COUNT(pinnable_cores()),
                         cores_are_reserved() ? "the operator has set aside in reserved_cpus" : "this daemon has");
    return 0;
}

static int check_access(const struct grant *grant, const struct scope *scope, struct error *error)
{
    if (check_folders(grant, scope, error) < 0 || check_network(grant, scope, error) < 0 ||
        check_secrets(grant, scope, error) < 0 || grant_check_cpus(grant, scope->cpus, error) < 0)
        return -1;
    if (scope->disk_bytes > grant->storage_bytes)
        return error_set(error, REASON_QUOTA_EXCEEDED,
                         "scope.disk_bytes: %" PRIu64 " is more than this key's storage of %" PRIu64 "; ask for less, "
                         "or the operator can raise \"storage_bytes\" in the key's grant",
                         scope->disk_bytes, grant->storage_bytes);
    if (scope->debug_syscalls && !grant->debug_syscalls)
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.syscalls: \"debug\" is not granted; the operator can add \"syscalls\": [\"debug\"] to "
                         "the key's grant");
    return 0;
}

static int check_ceilings(const struct limits *ceilings, const struct limits *limits, struct error *error)
{
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (limits->of[i] != LIMIT_UNSET && limits->of[i] > ceilings->of[i])
            return error_set(error, REASON_SCOPE_DENIED,
                             "scope.limits.%s: %" PRIu64 " is above this key's ceiling of %" PRIu64 "; ask for less, "
                             "or the operator can raise \"limits\": {\"%s\": ...} in the key's grant",
                             limit_specs[i].name, limits->of[i], ceilings->of[i], limit_specs[i].name);
    uint64_t stderr_bytes = limits->of[LIMIT_STDERR_BYTES];
    if (stderr_bytes < LIMIT_UNSET && stderr_bytes > ceilings->of[LIMIT_OUTPUT_BYTES])
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.limits.stderr_bytes: %" PRIu64 " is above this key's ceiling of %" PRIu64
                         " for output_bytes; ask for less",
                         stderr_bytes, ceilings->of[LIMIT_OUTPUT_BYTES]);
    return 0;
}

static uint64_t asked_or_zero(const struct request *request, enum limit limit)
{
    return request->scope.limits.of[limit] == LIMIT_UNSET ? 0 : request->scope.limits.of[limit];
}

/* A result is one message, so no grant lifts these bounds. `room` is what the request leaves for a default. */
static int check_result_size(const struct request *request, uint64_t *room, struct error *error)
{
    uint64_t files = asked_or_zero(request, LIMIT_COLLECT_FILES), collect = asked_or_zero(request, LIMIT_COLLECT_BYTES);
    uint64_t output = request->task.stream_output || request_kind(request) == KIND_SESSION
                          ? 0
                          : asked_or_zero(request, LIMIT_OUTPUT_BYTES) + asked_or_zero(request, LIMIT_STDERR_BYTES);

    /* Its stdout goes to the other, so with a limit on stderr its output_bytes bounds nothing. */
    if (request->pair && request->scope.limits.of[LIMIT_STDERR_BYTES] != LIMIT_UNSET)
        output = asked_or_zero(request, LIMIT_STDERR_BYTES);
    if (request->pair && collect + output > PAIR_DATA_MAX_BYTES)
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.limits: stderr and collected files may be %" PRIu64
                         " bytes, more than the %llu that each of a pair can have; lower collect_bytes or stderr_bytes",
                         collect + output, PAIR_DATA_MAX_BYTES);
    if (files > COLLECT_MAX_FILES)
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.limits.collect_files: %" PRIu64 " is more than the %d that one result can hold; "
                         "collect an archive, or use an \"rw\" workspace",
                         files, COLLECT_MAX_FILES);
    if (collect > RESULT_DATA_MAX_BYTES)
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.limits.collect_bytes: %" PRIu64 " is more than the %llu that one result can hold; "
                         "stream the data to stdout (task.stream_output), or use an \"rw\" workspace",
                         collect, RESULT_DATA_MAX_BYTES);
    if (collect + output > RESULT_DATA_MAX_BYTES)
        return error_set(error, REASON_SCOPE_DENIED,
                         "scope.limits.output_bytes: together with collect_bytes and stderr_bytes it is %" PRIu64
                         ", more than the %llu "
                         "that one result can hold; stream the output by setting task.stream_output",
                         collect + output, RESULT_DATA_MAX_BYTES);
    *room = (request->pair ? PAIR_DATA_MAX_BYTES : RESULT_DATA_MAX_BYTES) - collect - output;
    return 0;
}

int grant_check_expiry(const struct grant *grant, struct error *error)
{
    char when[TIMESTAMP_BYTES];

    if (grant->expires_at == 0 || time(NULL) < grant->expires_at)
        return 0;
    timestamp_format(grant->expires_at, 0, when);
    return error_set(error, REASON_REVOKED,
                     "this key's grant expired at %.19sZ; the operator can change \"expires_at\" in it", when);
}

int grant_check_life(const struct grant *grant, uint64_t age_ms, uint64_t ttl_ms, struct error *error)
{
    if (age_ms + ttl_ms <= grant->session_life_ms)
        return 0;
    return error_set(error, REASON_SCOPE_DENIED,
                     "ttl_ms: this key's sessions may last %" PRIu64 " ms in all, which leaves %" PRIu64
                     "; ask for less, or the operator can raise \"session_life_ms\" in the key's grant",
                     grant->session_life_ms, grant->session_life_ms - MIN(grant->session_life_ms, age_ms));
}

uint64_t grant_cut_to_expiry(const struct grant *grant, uint64_t ttl_ms)
{
    return grant->expires_at == 0 ? ttl_ms : MIN(ttl_ms, (uint64_t)MAX(grant->expires_at - time(NULL), 0) * 1000 + 1);
}

/* A session's wall limit is its ttl. The one in its scope is a default for its commands. */
static int check_opening(const struct grant *grant, uint64_t ttl_ms, struct limits *limits, struct error *error)
{
    if (grant->max_sessions == 0)
        return error_set(error, REASON_SCOPE_DENIED,
                         "action: this key may open no session; the operator can raise \"max_sessions\" in its grant");
    limits->of[LIMIT_WALL_MS] = grant_cut_to_expiry(grant, ttl_ms ? ttl_ms : MIN(USUAL_TTL_MS, grant->session_life_ms));
    return grant_check_life(grant, 0, ttl_ms, error);
}

static uint64_t default_limit(const struct request *request, const struct limits *limits, enum limit limit)
{
    bool bounds_its_length = limit == LIMIT_WALL_MS || (limit == LIMIT_OUTPUT_BYTES && request->task.stream_output);

    if (limit == LIMIT_OUTPUT_BYTES && request->pair)
        return PAIR_STDERR_BYTES;
    if (limit == LIMIT_CPU_MS)
        return cpu_for_wall(limits->of[LIMIT_WALL_MS]);
    if (action_is_job(request->action.kind) && (limit == LIMIT_WALL_MS || limit == LIMIT_OUTPUT_BYTES))
        return limit == LIMIT_WALL_MS                  ? JOB_WALL_MS
               : request->action.kind == ACTION_EXPORT ? LIMIT_NONE
                                                       : JOB_REPORT_BYTES;
    if (limit == LIMIT_FILE_BYTES && action_is_job(request->action.kind))
        return LIMIT_NONE;
    if (limit == LIMIT_FILE_BYTES)
        return MAX(limit_specs[limit].usual, request->scope.disk_bytes);
    return bounds_its_length && request_is_open_ended(request) ? LIMIT_NONE : limit_specs[limit].usual;
}

static struct limits ceilings_for(const struct grant *grant, const struct request *request, enum sandbox_kind kind)
{
    return action_is_job(request->action.kind) ? grant_job_ceilings(grant) : grant_ceilings(grant, kind);
}

int grant_check(const struct grant *grant, const struct request *request, struct limits *effective, struct error *error)
{
    const struct limits ceilings =
        ceilings_for(grant, request, request_kind(request) == KIND_RUN ? KIND_RUN : KIND_COMMAND);
    struct limits limits = request->scope.limits;
    uint64_t room = 0;

    if (grant_check_expiry(grant, error) < 0 || check_access(grant, &request->scope, error) < 0 ||
        check_result_size(request, &room, error) < 0 || check_ceilings(&ceilings, &limits, error) < 0)
        return -1;

    _Static_assert(LIMIT_WALL_MS < LIMIT_CPU_MS, "the CPU default follows from the wall limit");
    for (int i = 0; i < LIMIT_COUNT; i++) {
        if (limits.of[i] != LIMIT_UNSET)
            continue;
        limits.of[i] = MIN(default_limit(request, &limits, i), ceilings.of[i]);
        if (i == LIMIT_COLLECT_BYTES || (i == LIMIT_OUTPUT_BYTES && !request->task.stream_output)) {
            limits.of[i] = MIN(limits.of[i], room);
            room -= limits.of[i];
        }
    }
    *effective = limits;
    return request_kind(request) == KIND_SESSION ? check_opening(grant, request->action.ttl_ms, effective, error) : 0;
}

bool grant_still_allows(const struct grant *grant, const struct request *request, const struct limits *effective)
{
    const struct limits ceilings = ceilings_for(grant, request, request_kind(request));
    struct error ignored;

    return check_access(grant, &request->scope, &ignored) == 0 && check_ceilings(&ceilings, effective, &ignored) == 0;
}
