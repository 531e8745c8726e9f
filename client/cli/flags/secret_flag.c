#include "client/cli/flags/secret_flag.h"

#include "client/cli/base/fields.h"
#include "proto/scope/secret.h"

static struct json_object *hosts_by_name;

/* No message repeats the argument, which may hold the value by mistake. */
int add_secret(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    auto_free char *name = must(strdup(value));
    char *rest = name;

    strsep(&rest, "@");
    if (strchr(name, '='))
        return error_invalid(error, "a value never goes on a command line: give only the name of its variable or file");
    if (!secret_name_is_valid(name))
        return error_invalid(error, "give a secret's name: " SECRET_NAME_RULE);
    append_string(ensure_array(get_field(request, "scope"), "secrets"), name);
    hosts_by_name = hosts_by_name ?: must(json_object_new_object());
    for (const char *host; (host = strsep(&rest, ","));) {
        struct destination rule;
        const char *problem = rule_parse(host, &rule);
        if (problem || rule.kind == HOST_ANY)
            return error_invalid(error, "write %s@HOST:PORT; %s", name, problem ?: "a secret cannot go to every host");
        append_string(ensure_array(hosts_by_name, name), host);
    }
    return 0;
}

struct json_object *secret_flag_hosts(const char *name)
{
    return get_field(hosts_by_name, name);
}
