/* sallyportd.json. */
#include "daemon/config/cores.h"
#include "daemon/config/default_ids.h"
#include "daemon/config/parse.h"
#include "proto/base/text.h"
#include "proto/base/utf8.h"
#include "proto/wire/scope_field.h"

#include <grp.h>
#include <inttypes.h>
#include <pwd.h>

#define ID_MAX (UINT32_MAX - 1) /* the kernel reserves -1 */
#define DAY_S 86400U
#define DAY_MS (DAY_S * 1000ULL)

static struct settings default_settings(void)
{
    return (struct settings){
        .max_running = MAX(2 * online_cores(), 8),
        .max_queued = 1024,
        .warm_sandboxes = 4,
        .max_sessions = 1024,
        .uid_first = 1879048192,
        .uid_count = 65536,
        .max_lifetime_s = 300,
        .max_skew_s = 30,
        .max_connections = 4096,
        .max_buffered_bytes = 256 * MIB,
        .ready_timeout_ms = 10000,
        .message_timeout_ms = 30000,
        .drain_timeout_ms = 10000,
        .proxy_idle_ms = 300000,
        .audit_max_bytes = GIB,
    };
}

static int field_count(struct json_object *object, const char *where, const char *name, uint32_t min, uint32_t max,
                       uint32_t *out, struct error *error)
{
    int64_t count = *out;
    int found = field_integer(object, where, name, min, max, &count, error);
    *out = (uint32_t)count;
    return found;
}

static int field_seconds(struct json_object *object, const char *name, uint32_t min, uint32_t *out, struct error *error)
{
    const char *text = "";
    uint64_t ms = 0;

    if (!get_string(object, name))
        return field_count(object, "", name, min, DAY_S, out, error);
    if (field_string(object, "", name, SIZE_MAX, &text, error) < 0)
        return -1;
    if (duration_parse(text, 1000, &ms, error) < 0)
        return field_error(error, "", name);
    if (ms % 1000 != 0 || ms / 1000 < min || ms > DAY_MS)
        return error_invalid(error, "%s: must be whole seconds from %" PRIu32 " to %u, not \"%.80s\"", name, min, DAY_S,
                             text);
    *out = (uint32_t)(ms / 1000);
    return 1;
}

static int read_fleet(struct json_object *object, struct settings *out, struct error *error)
{
    const char *name = "";
    int found = field_string(object, "", "fleet", SIZE_MAX, &name, error);

    if (found <= 0)
        return found;
    if (!fleet_name_is_valid(name))
        return error_invalid(error, "fleet: must be " FLEET_NAME_RULE);
    memcpy(out->fleet, name, strlen(name) + 1);
    return 0;
}

static int read_fleet_user(struct json_object *object, struct settings *out, struct error *error)
{
    const char *field = "fleet_user", *name = FLEET_USER;

    if (get_field(object, field) && !get_string(object, field))
        return field_count(object, "", field, 0, ID_MAX, &out->fleet_user, error) < 0
                   ? error_invalid(error, "%s; give a user's name or its uid", error->message)
                   : 0;
    int found = field_string(object, "", field, 256, &name, error);
    if (found < 0 || (found == 0 && !*out->fleet))
        return found;
    const struct passwd *user = getpwnam(name);
    if (!user && found > 0)
        return error_invalid(error, "%s: there is no user named \"%s\"; create it, or give a uid without quotes", field,
                             name);
    out->fleet_user = user ? user->pw_uid : 0;
    return 0;
}

static int read_audience(struct json_object *object, struct settings *out, struct error *error)
{
    const char *audience = "";
    int found = field_string(object, "", "audience", AUDIENCE_MAX_BYTES, &audience, error);

    if (found <= 0)
        return found;
    if (!audience[0] || !utf8_is_printable(audience, strlen(audience)))
        return error_invalid(error, "audience: must be printable and not empty");
    out->audience = must(strdup(audience));
    return 0;
}

static int read_uid_range(struct json_object *object, struct settings *out, struct error *error)
{
    static const char *const known[] = { "first", "count", NULL };
    const char *where = "uid_range";
    struct json_object *range = NULL;

    if (field_object(object, "", where, &range, error) < 0 || fields_known(range, where, known, error) < 0 ||
        field_count(range, where, "first", 1, ID_MAX, &out->uid_first, error) < 0 ||
        field_count(range, where, "count", 1, ID_MAX, &out->uid_count, error) < 0)
        return -1;
    if (!range)
        default_ids_fit(out);
    if (out->uid_count - 1 > ID_MAX - out->uid_first)
        return error_invalid(error, "uid_range: ends beyond the highest uid, %" PRIu32, ID_MAX);
    return 0;
}

static int read_operator_group(struct json_object *object, struct settings *out, struct error *error)
{
    const char *field = "operator_group", *name = "";

    if (!get_string(object, field)) {
        int found = field_count(object, "", field, 0, ID_MAX, &out->operator_group, error);
        out->has_operator_group = found > 0;
        return found < 0 ? error_invalid(error, "%s; give a group's name or its gid", error->message) : 0;
    }
    if (field_string(object, "", field, 256, &name, error) < 0)
        return -1;
    const struct group *group = getgrnam(name);
    if (!group)
        return error_invalid(error, "%s: there is no group named \"%s\"; create it, or give a gid without quotes",
                             field, name);
    out->has_operator_group = true;
    out->operator_group = group->gr_gid;
    return 0;
}

static int read_path_list(struct json_object *system, const char *name, struct path_list *out, struct error *error)
{
    struct json_object *list = NULL;

    if (field_array(system, "system", name, SYSTEM_MAX_PATHS, &list, error) < 0)
        return -1;
    for (size_t i = 0; i < get_length(list); i++) {
        auto_free char *path = NULL;
        if (value_path(json_object_array_get_idx(list, i), &path, error) < 0)
            return item_error(error, "system", name, i);
        const char *in_etc = path_below(path, "/etc");
        if (strlen(path) >= SYSTEM_PATH_BYTES || !(in_etc ? *in_etc != '\0' : system_path_is_mountable(path))) {
            error_invalid(error, "must lie beneath /etc, /opt, /var/lib or /var/cache, and have at most %d bytes",
                          SYSTEM_PATH_BYTES - 1);
            return item_error(error, "system", name, i);
        }
        memcpy(out->paths[out->count++], path, strlen(path));
    }
    return 0;
}

static int read_system(struct json_object *object, struct system_paths *out, struct error *error)
{
    static const char *const known[] = { "show", "hide", NULL };
    struct json_object *system = NULL;

    if (field_object(object, "", "system", &system, error) < 0 || fields_known(system, "system", known, error) < 0 ||
        read_path_list(system, "show", &out->show, error) < 0)
        return -1;
    return read_path_list(system, "hide", &out->hide, error);
}

static int read_reserved_cpus(struct json_object *object, cpu_set_t *out, struct error *error)
{
    const char *field = "reserved_cpus", *text = get_string(object, field);

    if (!get_field(object, field) || (text && cpus_parse(text, out)))
        return 0;
    return error_invalid(error, "%s: must name processors, in quotes and below %d, as in \"3\" or \"2-5,8\"", field,
                         CPU_SETSIZE);
}

int settings_from_json(struct json_object *object, struct settings *out, struct error *error)
{
    static const char *const known[] = {
        "audience",
        "max_running",
        "max_queued",
        "warm_sandboxes",
        "uid_range",
        "operator_group",
        "max_lifetime_s",
        "max_skew_s",
        "max_connections",
        "max_buffered_bytes",
        "ready_timeout_ms",
        "message_timeout_ms",
        "drain_timeout_ms",
        "audit_max_bytes",
        "proxy_idle_ms",
        "max_memory_bytes",
        "max_sessions",
        "upstream_proxy",
        "system",
        "reserved_cpus",
        "fleet",
        "fleet_user",
        NULL,
    };
    const struct {
        const char *name;
        enum limit_unit unit;
        uint64_t min, max, *out;
    } amounts[] = {
        { "max_buffered_bytes", UNIT_BYTES, 128 * MIB, 1024 * GIB, &out->max_buffered_bytes },
        { "max_memory_bytes", UNIT_BYTES, 32 * MIB, 65536 * GIB, &out->max_memory_bytes },
        { "audit_max_bytes", UNIT_BYTES, 64 * KIB, 65536 * GIB, &out->audit_max_bytes },
        { "ready_timeout_ms", UNIT_MS, 1, DAY_MS, &out->ready_timeout_ms },
        { "message_timeout_ms", UNIT_MS, 1, DAY_MS, &out->message_timeout_ms },
        { "drain_timeout_ms", UNIT_MS, 0, DAY_MS, &out->drain_timeout_ms },
        { "proxy_idle_ms", UNIT_MS, 1, DAY_MS, &out->proxy_idle_ms },
    };

    *out = default_settings();
    out->max_running_is_set = get_field(object, "max_running") != NULL;
    if (fields_known(object, "", known, error) < 0 || read_audience(object, out, error) < 0 ||
        field_count(object, "", "max_running", 1, RUNNING_MAX, &out->max_running, error) < 0 ||
        field_count(object, "", "max_queued", 0, 1000000, &out->max_queued, error) < 0 ||
        field_count(object, "", "warm_sandboxes", 0, 1024, &out->warm_sandboxes, error) < 0 ||
        field_count(object, "", "max_sessions", 0, SESSIONS_MAX, &out->max_sessions, error) < 0 ||
        field_count(object, "", "max_connections", 1, 1000000, &out->max_connections, error) < 0 ||
        field_seconds(object, "max_lifetime_s", 1, &out->max_lifetime_s, error) < 0 ||
        field_seconds(object, "max_skew_s", 0, &out->max_skew_s, error) < 0 || read_uid_range(object, out, error) < 0 ||
        read_operator_group(object, out, error) < 0 || upstream_from_json(object, &out->upstream_proxy, error) < 0 ||
        read_system(object, &out->system, error) < 0 || read_reserved_cpus(object, &out->reserved_cpus, error) < 0 ||
        read_fleet(object, out, error) < 0 || read_fleet_user(object, out, error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(amounts); i++)
        if (field_amount(object, "", amounts[i].name, amounts[i].unit, amounts[i].min, amounts[i].max, amounts[i].out,
                         error) < 0)
            return -1;
    return 0;
}
