#include "daemon/core/rpc/keys.h"

#include "daemon/config/ceilings.h"
#include "daemon/config/grant.h"
#include "proto/base/timestamp.h"
#include "proto/wire/limit_json.h"
#include "proto/wire/path_rules.h"

/* These keep an answer well within a message, and the loop turning. */
#define PAGE_VALUES 2000
#define VALUES_A_KEY 29
#define STATUS_MAX_WARNINGS 1000

static void put_folders(struct json_object *object, const char *name, const struct granted_folder *folders,
                        size_t count)
{
    struct json_object *array = put_array(object, name);

    for (size_t i = 0; i < count; i++)
        append_string(array, folders[i].written);
}

static void put_ports(struct json_object *object, const char *name, const struct port_list *list)
{
    struct json_object *array = put_array(object, name);

    for (uint32_t i = 0; i < list->count; i++)
        json_object_array_add(array, must(json_object_new_int(list->ports[i])));
}

static void put_secrets(struct json_object *object, const struct grant *grant)
{
    struct json_object *secrets = grant->secret_count > 0 ? put_object(object, "secrets") : NULL;
    char host[DESTINATION_TEXT_BYTES];

    for (const struct granted_secret *secret = grant->secrets; secrets && secret < grant->secrets + grant->secret_count;
         secret++) {
        struct json_object *hosts = put_array(secrets, secret->name);
        for (uint32_t i = 0; i < secret->hosts.count; i++)
            append_string(hosts, destination_text(&secret->hosts.rules[i], host));
    }
}

/* In the form of a grant's file, with the default ceilings filled in. */
static void describe_grant(struct json_object *object, const struct grant *grant)
{
    const struct limits ceilings = grant_ceilings(grant, KIND_RUN);
    char host[DESTINATION_TEXT_BYTES], expiry[TIMESTAMP_BYTES];

    put_field(object, "limits", limits_to_json(&ceilings));
    put_folders(object, "read", grant->read, grant->read_count);
    put_folders(object, "write", grant->write, grant->write_count);
    put_bool(object, "write_root_owned", grant->write_root_owned);
    struct json_object *hosts = put_array(object, "hosts");
    for (size_t i = 0; i < grant->host_count; i++)
        append_string(hosts, destination_text(&grant->hosts[i], host));
    struct json_object *ports = put_object(object, "ports");
    put_ports(ports, "connect", &grant->connect);
    put_ports(ports, "bind", &grant->bind);
    struct json_object *syscalls = put_array(object, "syscalls");
    if (grant->debug_syscalls)
        append_string(syscalls, "debug");
    put_integer(object, "max_sessions", grant->max_sessions);
    put_integer(object, "session_life_ms", (int64_t)grant->session_life_ms);
    put_integer(object, "storage_bytes", (int64_t)grant->storage_bytes);
    struct json_object *lenders = put_array(object, "images_of");
    for (size_t i = 0; i < grant->lender_count; i++)
        append_string(lenders, grant->lenders[i]);
    put_secrets(object, grant);
    path_rules_into_json(&grant->path_rules, object);
    if (grant->max_cpus < CPU_SETSIZE)
        put_integer(object, "max_cpus", grant->max_cpus);
    if (grant->max_running > 0)
        put_integer(object, "max_running", grant->max_running);
    if (grant->expires_at > 0) {
        timestamp_format(grant->expires_at, 0, expiry);
        put_string(object, "expires_at", expiry);
    }
}

struct json_object *keys_report(const struct config *config, const char *after)
{
    struct json_object *report = must(json_object_new_object());
    struct json_object *keys = put_array(report, "keys");
    size_t i = 0;

    while (i < config->key_count && strcmp(config->keys[i].public.id, after) <= 0)
        i++;
    for (size_t values = 0; i < config->key_count && values < PAGE_VALUES; i++) {
        const struct grant *grant = &config->keys[i].grant;
        struct json_object *entry = append_object(keys);
        struct error ignored;

        put_string(entry, "key", config->keys[i].public.id);
        put_string(entry, "key_name", config->keys[i].name);
        put_bool(entry, "expired", grant_check_expiry(grant, &ignored) < 0);
        describe_grant(put_object(entry, "grant"), grant);
        values += VALUES_A_KEY + grant->read_count + grant->write_count + grant->host_count + grant->connect.count +
                  grant->bind.count + grant->lender_count + grant->secret_count * SECRET_MAX_HOSTS +
                  MIN(grant->path_rules.size, PATH_RULES_MAX_NAMED);
    }
    if (i < config->key_count)
        put_string(report, "next", config->keys[i - 1].public.id);
    return report;
}

void keys_describe_config(struct json_object *status, const struct server *server)
{
    const struct config *config = server->runs->admission.config;
    struct json_object *object = put_object(status, "config");
    int64_t count = 0;

    put_integer(object, "keys", (int64_t)config->key_count);
    struct json_object *warnings = put_array(object, "warnings");
    for (const char *warning = NULL; (warning = config_next_warning(config, warning));)
        if (count++ < STATUS_MAX_WARNINGS)
            append_string(warnings, warning);
    put_integer(object, "warning_count", count);
    if (server->last_reload)
        put_field(object, "last_reload", json_object_get(server->last_reload));
}
