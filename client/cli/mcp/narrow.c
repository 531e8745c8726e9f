#include "client/cli/mcp/narrow.h"

#include "client/cli/base/fields.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/print/spelling.h"
#include "proto/scope/destination.h"
#include "proto/wire/scope_field.h"

#define ONLY_THE_PERSON "only the person who started this server can allow more"

const struct limit_argument limit_arguments[] = {
    { "timeout", LIMIT_WALL_MS, "wall_timeout", "Wall-clock limit, in seconds" },
    { "cpu_time", LIMIT_CPU_MS, "cpu_timeout", "CPU time of all processes, in seconds" },
    { "memory", LIMIT_MEMORY_BYTES, "memory_limit", "Memory of all processes and /tmp, spelled like \"64M\"" },
    { "processes", LIMIT_PROCESSES, NULL, "Number of processes and threads" },
    { "output_limit", LIMIT_OUTPUT_BYTES, "output_limit", "Output at which the run is killed, spelled like \"64K\"" },
    { 0 },
};

static uint64_t limit_or_usual(struct json_object *scope, enum limit limit)
{
    struct json_object *flagged = get_field(get_field(scope, "limits"), limit_specs[limit].name);

    return flagged ? (uint64_t)json_object_get_int64(flagged) : limit_specs[limit].usual;
}

uint64_t widest_limit(struct json_object *widest, enum limit limit)
{
    uint64_t most = limit_or_usual(widest, limit);

    if (most == LIMIT_UNSET) /* CPU time */
        return limit_or_usual(widest, LIMIT_WALL_MS) * (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return most;
}

/* Through the flag's own setter, so that both take the same spellings. */
static int narrow_limit(struct json_object *widest, enum limit limit, struct json_object *value,
                        struct json_object *request, struct error *error)
{
    const struct limit_spec *spec = &limit_specs[limit];
    const struct flag *flag = limit_flags;

    while (flag->slot != limit)
        flag++;
    if (flag->set(request, flag, json_object_get_string(value), error) < 0)
        return -1;
    uint64_t asked = limit_or_usual(get_field(request, "scope"), limit), most = widest_limit(widest, limit);
    if (asked > most)
        return error_invalid(error, "%s is more than the %s allowed here; ask for less, since " ONLY_THE_PERSON " (%s)",
                             spell(spec->unit, asked).text, spell(spec->unit, most).text, flag->name);
    return 0;
}

int narrow_limits(struct json_object *widest, struct json_object *arguments, struct json_object *request,
                  struct error *error)
{
    for (const struct limit_argument *argument = limit_arguments; argument->name; argument++) {
        struct json_object *value = get_field(arguments, argument->name);
        if (value && narrow_limit(widest, argument->limit, value, request, error) < 0)
            return field_error(error, "", argument->name);
    }
    return 0;
}

const char *const *workspace_choices(struct json_object *widest)
{
    static const char *const modes[] = { "rw", "overlay", "ro", "none", NULL }; /* widest first */
    const char *const *choices = modes;

    while (choices[1] && !has_text(get_field(widest, "workspace"), "mode", *choices))
        choices++;
    return choices;
}

static int narrow_workspace(struct json_object *widest, struct json_object *arguments, struct json_object *scope,
                            struct error *error)
{
    const char *const *choices = workspace_choices(widest);
    int index = 0;

    if (field_choice(arguments, "", "workspace", choices, &index, error) < 0) {
        struct error cause = *error;
        return error_invalid(error, "%s; " ONLY_THE_PERSON " (--workspace)", cause.message);
    }
    if (strcmp(choices[index], "none") == 0) {
        static const char *const its_own[] = { "workspace", "hide", "protect", "guard" };
        for (size_t i = 0; i < COUNT(its_own); i++)
            json_object_object_del(scope, its_own[i]);
        return 0;
    }
    struct json_object *workspace = put_object(scope, "workspace");
    put_string(workspace, "path", get_string(get_field(widest, "workspace"), "path"));
    put_string(workspace, "mode", choices[index]);
    return 0;
}

static bool is_allowed(struct json_object *rules, const char *host)
{
    struct destination asked, rule;

    if (rule_parse(host, &asked))
        return false;
    for (size_t i = 0; i < list_length(rules); i++)
        if (!rule_parse(json_object_get_string(json_object_array_get_idx(rules, i)), &rule) &&
            rule_covers(&rule, &asked))
            return true;
    return false;
}

static int narrow_hosts(struct json_object *widest, struct json_object *arguments, struct json_object *scope,
                        struct error *error)
{
    struct json_object *rules = get_field(get_field(widest, "network"), "hosts"), *hosts = NULL;
    int found = field_array(arguments, "", "hosts", SCOPE_MAX_HOSTS, &hosts, error);

    if (found <= 0)
        return found;
    for (size_t i = 0; i < list_length(hosts); i++) {
        const char *host = "";
        if (value_host(json_object_array_get_idx(hosts, i), &host, error) < 0)
            return item_error(error, "", "hosts", i);
        if (!is_allowed(rules, host))
            return error_invalid(error, "hosts: %s is not allowed here; " ONLY_THE_PERSON " (--allow)", host);
    }
    json_object_object_del(scope, "network");
    if (list_length(hosts) > 0) {
        struct json_object *network = put_object(scope, "network");
        put_string(network, "mode", "proxy");
        put_field(network, "hosts", json_object_get(hosts));
    }
    return 0;
}

int narrow_access(struct json_object *widest, struct json_object *arguments, struct json_object *scope,
                  struct error *error)
{
    return narrow_workspace(widest, arguments, scope, error) < 0 ? -1 : narrow_hosts(widest, arguments, scope, error);
}
