#include "daemon/monitor/sandbox/phase.h"

/* The monitor itself moves SERVING to RELOADING, and PREPARED to HANDED_OVER or OPEN. */
static const enum phase next_phases[PHASE_COUNT][REQUEST_TYPE_COUNT] = {
    [PHASE_CORE_STARTING] = { [REQUEST_STARTED] = PHASE_SERVING },
    [PHASE_SERVING] = { [REQUEST_ALIVE] = PHASE_SERVING,
                        [REQUEST_NEW_SANDBOX] = PHASE_SERVING,
                        [REQUEST_NEW_PAIR] = PHASE_SERVING },
    [PHASE_RELOADING] = { [REQUEST_ALIVE] = PHASE_RELOADING,
                          [REQUEST_NEW_SANDBOX] = PHASE_RELOADING,
                          [REQUEST_NEW_PAIR] = PHASE_RELOADING,
                          [REQUEST_RELOADED] = PHASE_SERVING },
    [PHASE_NEW] = { [REQUEST_LAUNCH] = PHASE_LAUNCHED, [REQUEST_JOIN] = PHASE_JOINED },
    [PHASE_LAUNCHED] = { [REQUEST_ALLOW_HOSTS] = PHASE_HOSTS_GIVEN, [REQUEST_PREPARE] = PHASE_PREPARED },
    [PHASE_HOSTS_GIVEN] = { [REQUEST_PREPARE] = PHASE_PREPARED },
    [PHASE_HANDED_OVER] = { [REQUEST_KILL_AT] = PHASE_HANDED_OVER },
    [PHASE_JOINED] = { [REQUEST_PREPARE] = PHASE_PREPARED },
    [PHASE_OPEN] = { [REQUEST_KILL_AT] = PHASE_OPEN, [REQUEST_FREEZE] = PHASE_FROZEN },
    [PHASE_FROZEN] = { [REQUEST_KILL_AT] = PHASE_FROZEN, [REQUEST_THAW] = PHASE_OPEN },
};

/* An address has no name, or a wildcard that covers the name would let the address through. */
static bool rules_are_valid(const struct hosts_request *hosts)
{
    if (hosts->count > COUNT(hosts->rules) || hosts->secret_count > COUNT(hosts->secrets))
        return false;
    for (const struct secret_use *use = hosts->secrets; use < hosts->secrets + hosts->secret_count; use++)
        if (!FIELD_ENDS(use->name) || strnlen(use->stand_in, sizeof use->stand_in) != STAND_IN_LENGTH)
            return false;
    for (const struct destination *rule = hosts->rules; rule < hosts->rules + hosts->count; rule++)
        if (rule->kind > HOST_ADDRESS || !FIELD_ENDS(rule->name) || (rule->kind == HOST_ADDRESS && rule->name[0]))
            return false;
    return true;
}

static bool is_well_formed(const union request_message *request, size_t size)
{
    switch (request->type) {
    case REQUEST_LAUNCH:
        return size >= offsetof(struct launch_request, spec.folders) &&
               request->launch.spec.folder_count <= PLAN_MAX_FOLDERS && size == launch_request_size(&request->launch) &&
               FIELD_ENDS(request->launch.key_id) && spec_is_valid(&request->launch.spec);
    case REQUEST_ALLOW_HOSTS:
        return size == sizeof request->hosts && rules_are_valid(&request->hosts);
    case REQUEST_PREPARE:
        return size == sizeof request->prepare && FIELD_ENDS(request->prepare.key_id) &&
               limits_are_valid(&request->prepare.limits);
    case REQUEST_JOIN:
        return size == sizeof request->join;
    case REQUEST_KILL_AT:
        return size == sizeof request->kill;
    default:
        return size == sizeof request->type;
    }
}

enum phase phase_after(enum phase phase, const union request_message *request, size_t size)
{
    if (size < sizeof request->type || request->type >= REQUEST_TYPE_COUNT || !is_well_formed(request, size))
        return PHASE_FORBIDDEN;
    return next_phases[phase][request->type];
}
