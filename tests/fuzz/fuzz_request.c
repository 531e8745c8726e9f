/* The payload behind the signature, through the grant to the plan that a launcher would get. */
#include "tests/fuzz/fuzz.h"

#include "daemon/config/ceilings.h"
#include "daemon/config/grant.h"
#include "daemon/config/parse.h"
#include "daemon/core/admission/spec.h"

#define MEMORY_CEILING (256 * MIB)

static const struct grant *the_grant(void)
{
    static const char text[] =
        "{\"read\": [\"/r\"], \"write\": [\"/w\"], \"hosts\": [\"canary.invalid:443\"],"
        "\"secrets\": {\"TOKEN\": [\"canary.invalid:443\"], \"_B2\": [\"b.invalid:443\"]}, \"hide\": [\"key\"],"
        "\"ports\": {\"connect\": [80], \"bind\": [81]}, \"limits\": {\"memory_bytes\": \"256M\"}}";
    static struct grant grant;
    auto_json struct json_object *json = NULL;
    struct error error;

    if (!grant.read) {
        REQUIRE(json_parse_object(text, strlen(text), &json, &error) == 0);
        REQUIRE(grant_from_json(json, &grant, &error) == 0);
    }
    return &grant;
}

static void check_task(const struct task *task)
{
    REQUIRE(task->arg_count > 0 && task->args[0][0] && !task->args[task->arg_count]);
    for (size_t i = 0; i < task->variable_count; i++)
        REQUIRE(task->variables[i][0] != '=' && strchr(task->variables[i], '='));
    for (size_t i = 0; i < task->file_count; i++)
        REQUIRE(is_plain_relative_path(task->files[i].name) && strlen(task->files[i].name) < SCOPE_PATH_BYTES);
    REQUIRE(task->pattern_count <= TASK_MAX_PATTERNS);
    for (size_t i = 0; i < task->pattern_count; i++)
        REQUIRE(is_plain_relative_path(task->patterns[i]) && strlen(task->patterns[i]) < TASK_PATTERN_BYTES);
}

static void check_action(const struct request *request)
{
    const struct session_action *action = &request->action;
    enum action_kind kind = action->kind;

    REQUIRE(kind < ACTION_KIND_COUNT && (request->session || kind <= ACTION_LIST));
    REQUIRE(!request->detach || request_kind(request) == KIND_COMMAND);
    REQUIRE(!action->name ||
            (action->name[0] && action->name[0] != '-' && strlen(action->name) <= SESSION_NAME_MAX_BYTES));
    REQUIRE(kind != ACTION_EXTEND || action->ttl_ms > 0);
    REQUIRE(kind != ACTION_SIGNAL || (action->signal >= 1 && action->signal <= 64));
    REQUIRE((kind != ACTION_SIGNAL && kind != ACTION_ATTACH) || action->run);
    REQUIRE(kind == ACTION_NONE || (request->task.arg_count == 0 && request->task.file_count == 0));
    REQUIRE(!request->session || (request->scope.secret_count == 0 && request->scope.path_rules.size == 0));
    /* A command can name no folder and no network of its own. */
    REQUIRE(!request->session ||
            (!request->scope.workspace && request->scope.mount_count == 0 && request->scope.network == NETWORK_NONE));
}

static void check_limits(const struct request *request, const struct limits *limits)
{
    enum sandbox_kind kind = request_kind(request);
    const struct limits ceilings = grant_ceilings(the_grant(), kind);
    uint64_t unstreamed = request->task.stream_output || kind == KIND_SESSION ? 0 : limits->of[LIMIT_OUTPUT_BYTES];

    REQUIRE(limits_are_valid(limits));
    REQUIRE(limits->of[LIMIT_MEMORY_BYTES] <= MEMORY_CEILING);
    REQUIRE(limits->of[LIMIT_COLLECT_BYTES] + unstreamed <= RESULT_DATA_MAX_BYTES);
    for (int i = 0; i < LIMIT_COUNT; i++) {
        bool is_ttl = kind == KIND_SESSION && i == LIMIT_WALL_MS;

        REQUIRE(is_ttl || request->scope.limits.of[i] == LIMIT_UNSET || request->scope.limits.of[i] == limits->of[i]);
        REQUIRE(limits->of[i] <= ceilings.of[i] && (kind != KIND_RUN || limits->of[i] <= limit_specs[i].ceiling));
    }
    REQUIRE(grant_still_allows(the_grant(), request, limits));
}

/* The launcher would take the plan, and it holds nothing that the grant does not. */
static void check_plan(const struct scope *scope, const struct limits *limits)
{
    static struct plan plan = { .type = MESSAGE_PLAN, .version = PLAN_VERSION, .cores = 1 };
    const struct sandbox_spec *spec = &plan.spec;
    struct error error;

    REQUIRE(spec_from_scope(scope, limits, the_grant(), &plan.spec, &error) == 0);
    REQUIRE(plan_is_valid(&plan, plan_size(&plan)));
    REQUIRE(!spec->debug_syscalls && !spec->write_root_owned);
    REQUIRE(spec->connect.count == 0 || (spec->connect.count == 1 && spec->connect.ports[0] == 80));
    REQUIRE(spec->bind.count == 0 || (spec->bind.count == 1 && spec->bind.ports[0] == 81));
    REQUIRE(grant_is_imposed_on(the_grant(), spec) && (spec->folder_count == 0 || spec_hides_paths(spec)));
    FOR_EACH_PATH_RULE(rule, spec->path_rules, spec->path_rules_bytes)
        REQUIRE(is_plain_relative_path(path_rule_pattern(rule)));
    REQUIRE(scope->secret_count <= 2);
    for (size_t i = 0; i < scope->secret_count; i++)
        REQUIRE(strcmp(scope->secrets[i].name, "TOKEN") == 0 || strcmp(scope->secrets[i].name, "_B2") == 0);
    for (uint32_t i = 0; i < spec->folder_count; i++) {
        const struct folder *folder = &spec->folders[i];
        REQUIRE(strcmp(folder->granted, "/w") == 0 ||
                (strcmp(folder->granted, "/r") == 0 && folder->use != FOLDER_WRITE));
        REQUIRE(!folder->below[0] || is_plain_relative_path(folder->below));
        REQUIRE(is_plain_absolute_path(folder->target));
        REQUIRE(!path_below(folder->target, "/proc") && !path_below(folder->target, "/dev"));
        REQUIRE(i == 0 || strcmp(folder[-1].target, folder->target) < 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    __attribute__((cleanup(request_clear))) struct request request = { 0 };
    struct error error = { 0 };
    struct limits limits;

    if (!accepted(request_decode(data, size, &request, &error), &error))
        return 0;
    REQUIRE(request.issued_at >= 0 && request.issued_at < request.expires_at);
    if (request.action.kind == ACTION_NONE)
        check_task(&request.task);
    check_action(&request);
    if (request.action.kind > ACTION_OPEN)
        return 0;
    if (!accepted(grant_check(the_grant(), &request, &limits, &error), &error)) {
        REQUIRE(error.reason == REASON_SCOPE_DENIED);
        return 0;
    }
    check_limits(&request, &limits);
    check_plan(&request.scope, &limits);
    return 0;
}
