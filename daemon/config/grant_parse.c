/* keys/NAME.json. */
#include "daemon/config/parse.h"
#include "proto/base/timestamp.h"
#include "proto/wire/path_rules.h"
#include "proto/wire/scope_field.h"

#define USUAL_MAX_SESSIONS 64
#define USUAL_SESSION_LIFE_MS (24ULL * 3600 * 1000)
#define USUAL_STORAGE_BYTES (20 * GIB)
#define MAX_LENDERS 64
#define MAX_SECRETS 64
#define EXPIRY_MIN 100000000 /* a smaller number, such as 3600 or 20300131, was not meant as Unix seconds */

static int read_folders(struct json_object *object, const char *name, struct granted_folder **out, size_t *count,
                        struct error *error)
{
    struct json_object *array = NULL;

    if (field_array(object, "", name, GRANT_MAX_FOLDERS, &array, error) < 0)
        return -1;
    *out = must(calloc(get_length(array) + 1, sizeof(**out)));
    for (size_t i = 0; i < get_length(array); i++, ++*count) {
        struct granted_folder *folder = &(*out)[i];
        if (value_path(json_object_array_get_idx(array, i), &folder->written, error) < 0)
            return item_error(error, "", name, i);
        folder->real = must(strdup(folder->written));
    }
    return 0;
}

static int read_hosts(struct json_object *object, struct grant *out, struct error *error)
{
    struct json_object *array = NULL;

    if (field_array(object, "", "hosts", GRANT_MAX_HOSTS, &array, error) < 0)
        return -1;
    out->hosts = must(calloc(get_length(array) + 1, sizeof(*out->hosts)));
    for (size_t i = 0; i < get_length(array); i++) {
        const char *host = "";
        if (value_host(json_object_array_get_idx(array, i), &host, error) < 0)
            return item_error(error, "", "hosts", i);
        rule_parse(host, &out->hosts[out->host_count++]);
    }
    return 0;
}

static int read_lenders(struct json_object *object, struct grant *out, struct error *error)
{
    struct json_object *array = NULL;

    if (field_array(object, "", "images_of", MAX_LENDERS, &array, error) < 0)
        return -1;
    out->lenders = array ? must(calloc(get_length(array) + 1, sizeof(*out->lenders))) : NULL;
    for (size_t i = 0; array && i < get_length(array); i++) {
        const char *name = "";
        if (value_string(json_object_array_get_idx(array, i), KEY_NAME_BYTES - 1, &name, error) < 0)
            return item_error(error, "", "images_of", i);
        memcpy(out->lenders[out->lender_count++], name, strlen(name) + 1);
    }
    return 0;
}

static int read_secret_hosts(struct json_object *secrets, const char *name, struct secret_hosts *out,
                             struct error *error)
{
    struct json_object *array = NULL;

    if (field_array(secrets, "secrets", name, SECRET_MAX_HOSTS, &array, error) < 0)
        return -1;
    if (get_length(array) == 0)
        return error_invalid(error, "secrets.%s: must list the hosts that get it, as in [\"example.org:443\"]", name);
    for (size_t i = 0; i < get_length(array); i++) {
        struct destination *rule = &out->rules[out->count++];
        const char *host = "";
        /* It is not repeated, since it may be the value. */
        if (value_host(json_object_array_get_idx(array, i), &host, error) < 0 || rule_parse(host, rule) ||
            rule->kind == HOST_ANY)
            return error_invalid(
                error, "secrets.%s[%zu]: must be a host and port, such as \"example.org:443\" or \"*.example.org:443\"",
                name, i);
    }
    return 0;
}

static int read_secrets(struct json_object *object, struct grant *out, struct error *error)
{
    struct json_object *secrets = NULL;
    int found = field_object(object, "", "secrets", &secrets, error);

    if (found <= 0)
        return found;
    if (get_length(secrets) > MAX_SECRETS)
        return error_invalid(error, "secrets: has %zu entries, and the most is %d", get_length(secrets), MAX_SECRETS);
    out->secrets = must(calloc(get_length(secrets) + 1, sizeof *out->secrets));
    json_object_object_foreach(secrets, name, hosts) {
        struct granted_secret *secret = &out->secrets[out->secret_count++];
        if (!secret_name_is_valid(name))
            return error_invalid(error, "secrets: a secret's name is " SECRET_NAME_RULE);
        if (!json_object_is_type(hosts, json_type_array))
            return error_invalid(error, "secrets.%s: must be a list of hosts; the value goes in the file secrets/%s",
                                 name, name);
        memcpy(secret->name, name, strlen(name) + 1);
        if (read_secret_hosts(secrets, name, &secret->hosts, error) < 0)
            return -1;
    }
    return 0;
}

static int read_ports(struct json_object *object, struct grant *out, struct error *error)
{
    static const char *const known[] = { "connect", "bind", NULL };
    struct json_object *ports = NULL;

    if (field_object(object, "", "ports", &ports, error) < 0 || fields_known(ports, "ports", known, error) < 0 ||
        field_ports(ports, "ports", "connect", &out->connect, error) < 0)
        return -1;
    return field_ports(ports, "ports", "bind", &out->bind, error);
}

static int read_syscalls(struct json_object *object, struct grant *out, struct error *error)
{
    static const char *const sets[] = { "default", "debug", NULL };
    struct json_object *array = NULL;

    if (field_array(object, "", "syscalls", 16, &array, error) < 0)
        return -1;
    for (size_t i = 0; i < get_length(array); i++) {
        int debug = 0;
        if (value_choice(json_object_array_get_idx(array, i), sets, &debug, error) < 0)
            return item_error(error, "", "syscalls", i);
        out->debug_syscalls |= debug;
    }
    return 0;
}

static int read_expiry(struct json_object *object, struct grant *out, struct error *error)
{
    const char *field = "expires_at", *text = "";

    if (!get_string(object, field)) {
        if (field_integer(object, "", field, EXPIRY_MIN, TIMESTAMP_MAX, &out->expires_at, error) >= 0)
            return 0;
    } else if (field_string(object, "", field, 64, &text, error) > 0 && timestamp_parse(text, &out->expires_at) &&
               out->expires_at > 0 && out->expires_at <= TIMESTAMP_MAX) {
        return 0;
    }
    return error_invalid(error,
                         "%s: %.80s is not a time; write a day in UTC (\"2030-01-31\"), a time with its zone "
                         "(\"2030-01-31T18:00:00Z\" or \"2030-01-31T18:00+01:00\"), or Unix seconds without quotes",
                         field, json_text(get_field(object, field), NULL));
}

int grant_from_json(struct json_object *object, struct grant *out, struct error *error)
{
    static const char *const known[] = {
        "limits",    "read",        "write",      "write_root_owned", "hosts",           "ports",
        "syscalls",  "max_running", "expires_at", "max_sessions",     "session_life_ms", "storage_bytes",
        "images_of", "secrets",     "hide",       "protect",          "guard",           "max_cpus",
        NULL,
    };
    struct json_object *limits = NULL;
    int64_t max_running = 0, max_sessions = USUAL_MAX_SESSIONS, max_cpus = CPU_SETSIZE;

    *out = (struct grant){ .session_life_ms = USUAL_SESSION_LIFE_MS, .storage_bytes = USUAL_STORAGE_BYTES };
    if (fields_known(object, "", known, error) < 0 || field_object(object, "", "limits", &limits, error) < 0 ||
        limits_from_json(limits, "limits", true, &out->ceilings, error) < 0 ||
        read_folders(object, "read", &out->read, &out->read_count, error) < 0 ||
        read_folders(object, "write", &out->write, &out->write_count, error) < 0 ||
        field_bool(object, "", "write_root_owned", &out->write_root_owned, error) < 0 ||
        read_hosts(object, out, error) < 0 || read_ports(object, out, error) < 0 ||
        read_syscalls(object, out, error) < 0 || read_expiry(object, out, error) < 0 ||
        field_integer(object, "", "max_sessions", 0, SESSIONS_MAX, &max_sessions, error) < 0 ||
        field_amount(object, "", "session_life_ms", UNIT_MS, 1, limit_specs[LIMIT_WALL_MS].max, &out->session_life_ms,
                     error) < 0 ||
        field_amount(object, "", "storage_bytes", UNIT_BYTES, 0, STORAGE_MAX_BYTES, &out->storage_bytes, error) < 0 ||
        read_lenders(object, out, error) < 0 || read_secrets(object, out, error) < 0 ||
        path_rules_from_json(object, "", PATH_IMPOSED, (const char *[]){ NULL }, &out->path_rules, error) < 0 ||
        field_integer(object, "", "max_cpus", 0, CPU_SETSIZE, &max_cpus, error) < 0 ||
        field_integer(object, "", "max_running", 1, RUNNING_MAX, &max_running, error) < 0)
        return -1;
    if (out->ceilings.of[LIMIT_STDERR_BYTES] != LIMIT_UNSET)
        return error_invalid(error,
                             "limits.stderr_bytes: is for requests; in a grant, output_bytes is its ceiling too");
    out->max_cpus = (uint32_t)max_cpus;
    out->max_sessions = (uint32_t)max_sessions;
    out->max_running = (uint32_t)max_running;
    return 0;
}
