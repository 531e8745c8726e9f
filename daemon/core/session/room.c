#include "daemon/core/session/room.h"

#include "daemon/config/grant.h"
#include "daemon/core/admission/exec_size.h"
#include "daemon/core/capacity/scheduler.h"
#include "proto/base/locations.h"

static bool is_of(const struct session *session, const char *key_id)
{
    return !key_id || strcmp(session->opening.principal.key_id, key_id) == 0;
}

/* Returns how many match. Of several that ended with the same name, the last is meant. */
static unsigned search(const struct session_list *list, const char *key_id, const char *name, bool by_prefix,
                       struct session **found)
{
    struct session *session;
    size_t length = strlen(name);
    unsigned count = 0;

    TAILQ_FOREACH(session, list, link) {
        const char *id = session->opening.id;
        bool matches = by_prefix ? strncmp(id, name, length) == 0 : !strcmp(id, name) || !strcmp(session->name, name);
        if (!matches || session->state <= SESSION_OPENING || !is_of(session, key_id))
            continue;
        count = !by_prefix && session->state == SESSION_ENDED ? 1 : count + 1;
        *found = session;
    }
    return count;
}

struct session *session_find(const struct sessions *set, const char *key_id, const char *name, struct error *error)
{
    struct session *found = NULL;

    /* A name that has ended must not be taken for the beginning of another session's id. */
    for (int pass = 0; pass < 4; pass++) {
        unsigned count = search(pass % 2 ? &set->ended : &set->open, key_id, name, pass >= 2, &found);
        if (count == 1)
            return found;
        if (count > 1) {
            error_invalid(error, "session: \"%s\" could mean %u sessions; give more of the id", name, count);
            return NULL;
        }
    }
    error_set(error, REASON_UNKNOWN_SESSION,
              "%s no session \"%s\"; `sallyport session list` shows those that are open, and only one with a disk "
              "outlives a restart of the daemon",
              key_id ? "this key has" : "there is", name);
    return NULL;
}

/* Each sandbox may take two ids, and sessions must leave runs theirs. */
static uint32_t sessions_allowed(const struct settings *settings)
{
    uint32_t for_runs = scheduler_places(settings) + settings->warm_sandboxes;

    return MIN(settings->max_sessions, settings->uid_count / 2 - MIN(settings->uid_count / 2, for_runs));
}

int room_for_session(const struct sessions *set, const struct admitted *opening, struct error *error)
{
    const struct config *config = set->admission->config;
    const struct grant *grant = &config_find_key(config, opening->principal.key_id)->grant;
    const char *name = opening->request.action.name;
    uint32_t allowed = sessions_allowed(&config->settings), count = 0;
    const struct session *session;

    TAILQ_FOREACH(session, &set->open, link) {
        if (!is_of(session, opening->principal.key_id))
            continue;
        if (name && strcmp(session->name, name) == 0)
            return error_invalid(error, "name: the session %s is called \"%s\" already; close it, or choose another",
                                 session->opening.id, name);
        count++;
    }
    if (count >= grant->max_sessions)
        return error_set(
            error, REASON_BUSY,
            "this key has %u sessions open, which is all that it may; close one, or the operator can raise "
            "\"max_sessions\" in its grant",
            count);
    if (set->open_count >= allowed)
        return error_set(error, REASON_BUSY,
                         "the daemon has %u sessions open, which is all that it may; close one, or the operator can "
                         "raise %s in sallyportd.json",
                         set->open_count, allowed < config->settings.max_sessions ? "uid_range" : "max_sessions");
    return 0;
}

uint32_t sessions_count_waiting(const struct sessions *set, const char *key_id)
{
    const struct session *session;
    uint32_t count = 0;

    TAILQ_FOREACH(session, &set->open, link)
        if (session->waiting > 0 && is_of(session, key_id))
            count += session->waiting;
    return count;
}

static bool is_inherited(const struct request *command, enum limit limit, uint64_t value)
{
    bool bounds_its_length = limit == LIMIT_WALL_MS || limit == LIMIT_CPU_MS || limit == LIMIT_OUTPUT_BYTES;
    bool fits_a_result =
        limit != LIMIT_OUTPUT_BYTES || command->task.stream_output || value <= limit_specs[limit].usual;

    if (limit == LIMIT_STDERR_BYTES)
        return command->task.stream_output || value <= limit_specs[LIMIT_OUTPUT_BYTES].usual;
    return fits_a_result && !(bounds_its_length && request_is_open_ended(command));
}

static int inherit_limits(const struct admitted *opening, struct request *command, struct error *error)
{
    for (int i = 0; i < LIMIT_COUNT; i++) {
        bool shared = limit_is_shared(i);
        uint64_t *own = &command->scope.limits.of[i];
        uint64_t sessions = shared ? opening->limits.of[i] : opening->request.scope.limits.of[i];

        if (*own != LIMIT_UNSET && shared && (*own > sessions || (i == LIMIT_SCRATCH_BYTES && *own != sessions)))
            return error_invalid(error,
                                 "scope.limits.%s: the session has %" PRIu64 " for all of its commands; %sopen a "
                                 "session with what you need",
                                 limit_specs[i].name, sessions,
                                 i == LIMIT_SCRATCH_BYTES ? "leave this out, or " : "ask for no more, or ");
        if (*own == LIMIT_UNSET && is_inherited(command, i, sessions))
            *own = sessions;
    }
    return 0;
}

static int inherit_variables(const struct task *defaults, struct json_object *own_env, struct task *task,
                             struct error *error)
{
    task->variables =
        must(reallocarray(task->variables, task->variable_count + defaults->variable_count + 1, sizeof(char *)));
    for (size_t i = 0; i < defaults->variable_count; i++) {
        auto_free char *name = must(strndup(defaults->variables[i], strcspn(defaults->variables[i], "=")));
        if (!get_field(own_env, name))
            task->variables[task->variable_count++] = must(strdup(defaults->variables[i]));
    }
    if (task->variable_count > TASK_MAX_VARIABLES)
        return error_invalid(error, "task.env: with the session's there are %zu variables, and the most is %d",
                             task->variable_count, TASK_MAX_VARIABLES);
    return 0;
}

/* The request's JSON owns the task's strings. */
static void inherit_cwd(const struct task *defaults, struct json_object *owner, struct task *task)
{
    if (!defaults->cwd || (task->cwd && task->cwd[0] == '/'))
        return;
    auto_free char *cwd = task->cwd ? path_join(defaults->cwd, task->cwd) : must(strdup(defaults->cwd));
    put_string(owner, "cwd", cwd);
    task->cwd = get_string(owner, "cwd");
}

struct session *session_admit_command(const struct sessions *set, struct admitted *admitted, struct error *error)
{
    struct request *request = &admitted->request;
    struct session *session = session_find(set, admitted->principal.key_id, request->session, error);

    if (!session || session_require_running(session, false, error) < 0)
        return NULL;
    const struct task *defaults = &session->opening.request.task;
    const struct grant *grant = &config_find_key(set->admission->config, admitted->principal.key_id)->grant;
    struct json_object *task = get_field(request->json, "task");

    /* As for a run, the image's folder gives way to the one where the command's files are. */
    if (get_field(session->opening.request.json, "cwd") || request->task.file_count + request->task.pattern_count == 0)
        inherit_cwd(defaults, task, &request->task);
    request->scope.disk_bytes = session->lease.disk_bytes; /* the default for a file's size follows from it */
    if (inherit_limits(&session->opening, request, error) < 0 ||
        inherit_variables(defaults, get_field(task, "env"), &request->task, error) < 0 ||
        grant_check(grant, request, &admitted->limits, error) < 0 ||
        exec_size_check(request, admitted->limits.of[LIMIT_STACK_BYTES], error) < 0)
        return NULL;
    if (request->task.file_count > 0 && session->opening.request.scope.workspace_mode == WORKSPACE_RO) {
        error_invalid(error, "task.files: cannot be written to the session's read-only workspace");
        return NULL;
    }
    return session;
}

struct session *session_admit_snapshot(const struct sessions *set, struct admitted *admitted, struct error *error)
{
    struct session *session = session_find(set, admitted->principal.key_id, admitted->request.session, error);

    return !session || session_require_running(session, session->state <= SESSION_PAUSED, error) < 0 ? NULL : session;
}
