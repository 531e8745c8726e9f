#include "proto/wire/request_scope.h"

#include "proto/wire/path_rules.h"
#include "proto/wire/scope_field.h"

#include <sched.h>
#include <stdio.h>

static int decode_workspace(struct json_object *scope, struct scope *out, struct error *error)
{
    static const char *const known[] = { "path", "mode", NULL };
    static const char *const names[] = { "rw", "ro", "overlay", NULL };
    static const enum workspace_mode modes[] = { WORKSPACE_RW, WORKSPACE_RO, WORKSPACE_OVERLAY };
    const char *where = "scope.workspace";
    struct json_object *workspace = NULL;
    int mode = 0;

    int found = field_object(scope, "scope", "workspace", &workspace, error);
    if (found <= 0)
        return found;
    if (fields_known(workspace, where, known, error) < 0 ||
        field_choice(workspace, where, "mode", names, &mode, error) < 0)
        return -1;
    found = field_path(workspace, where, "path", &out->workspace, error);
    out->work_is_sealed = found == 0 && modes[mode] == WORKSPACE_RO;
    if (!out->work_is_sealed && field_required(found, where, "path", error) < 0)
        return -1;
    out->workspace_mode = modes[mode];
    return 0;
}

static int decode_workspace_at(struct json_object *scope, struct scope *out, struct error *error)
{
    int found = field_path(scope, "scope", "workspace_at", &out->workspace_at, error);

    if (found > 0 && target_is_reserved(out->workspace_at))
        return error_invalid(error,
                             "scope.workspace_at: the sandbox needs %.200s for itself; give another, such as /app",
                             out->workspace_at);
    return found;
}

static int decode_mount(struct json_object *mount, struct scope *out, struct error *error)
{
    static const char *const known[] = { "path", "target", "mode", NULL };
    static const char *const modes[] = { "ro", "rw", NULL };
    size_t index = out->mount_count++;
    char **path = &out->mounts[index].path, **target = &out->mounts[index].target;
    char where[FIELD_NAME_BYTES];
    int writable = 0;

    (void)snprintf(where, sizeof(where), "scope.mounts[%zu]", index);
    if (value_expect(mount, json_type_object, error) < 0)
        return field_error(error, where, "");
    if (fields_known(mount, where, known, error) < 0 ||
        field_required(field_path(mount, where, "path", path, error), where, "path", error) < 0 ||
        field_path(mount, where, "target", target, error) < 0 ||
        field_choice(mount, where, "mode", modes, &writable, error) < 0)
        return -1;
    out->mounts[index].writable = writable;
    if (!*target)
        *target = must(strdup(*path));

    if (target_is_reserved(*target))
        return error_invalid(error, "%s.target: the sandbox needs %.200s for itself; give another, such as /mnt/data",
                             where, *target);
    if (strcmp(*target, scope_work_dir(out)) == 0)
        return error_invalid(error,
                             "%s.target: the sandbox needs %.200s for its workspace; give another, such as /mnt/data",
                             where, *target);
    for (size_t i = 0; i < index; i++)
        if (strcmp(out->mounts[i].target, *target) == 0)
            return error_invalid(error, "%s.target: duplicate target %.200s, which scope.mounts[%zu] has too", where,
                                 *target, i);
    return 0;
}

static int decode_mounts(struct json_object *scope, struct scope *out, struct error *error)
{
    struct json_object *mounts = NULL;

    if (field_array(scope, "scope", "mounts", SCOPE_MAX_MOUNTS, &mounts, error) < 0)
        return -1;
    for (size_t i = 0; i < get_length(mounts); i++)
        if (decode_mount(json_object_array_get_idx(mounts, i), out, error) < 0)
            return -1;
    return 0;
}

static int decode_network(struct json_object *scope, struct scope *out, struct error *error)
{
    static const char *const known[] = { "mode", "hosts", "connect", "bind", NULL };
    static const char *const modes[] = {
        [NETWORK_NONE] = "none",
        [NETWORK_PROXY] = "proxy",
        [NETWORK_PORTS] = "ports",
        NULL,
    };
    static const struct {
        const char *name;
        enum network_mode mode;
    } belongings[] = { { "hosts", NETWORK_PROXY }, { "connect", NETWORK_PORTS }, { "bind", NETWORK_PORTS } };
    const char *where = "scope.network";
    struct json_object *network = NULL, *hosts = NULL;
    int mode = NETWORK_NONE;

    if (field_object(scope, "scope", "network", &network, error) < 0 ||
        fields_known(network, where, known, error) < 0 ||
        field_choice(network, where, "mode", modes, &mode, error) < 0 ||
        field_array(network, where, "hosts", SCOPE_MAX_HOSTS, &hosts, error) < 0 ||
        field_ports(network, where, "connect", &out->connect, error) < 0 ||
        field_ports(network, where, "bind", &out->bind, error) < 0)
        return -1;
    out->network = (enum network_mode)mode;
    for (size_t i = 0; i < COUNT(belongings); i++)
        if (out->network != belongings[i].mode && get_field(network, belongings[i].name))
            return error_invalid(error, "%s.%s: needs %s.mode \"%s\", not \"%s\"", where, belongings[i].name, where,
                                 modes[belongings[i].mode], modes[mode]);

    out->hosts = must(calloc(get_length(hosts) + 1, sizeof(*out->hosts)));
    for (size_t i = 0; i < get_length(hosts); i++, out->host_count++)
        if (value_host(json_object_array_get_idx(hosts, i), &out->hosts[i], error) < 0)
            return item_error(error, where, "hosts", i);
    return 0;
}

static int decode_system(struct json_object *scope, struct scope *out, struct error *error)
{
    if (field_path(scope, "scope", "root", &out->root, error) < 0 ||
        field_image(scope, "scope", "image", &out->image, error) < 0 ||
        field_string(scope, "scope", "user", SIZE_MAX, &out->user, error) < 0 ||
        field_integer(scope, "scope", "disk_bytes", DISK_MIN_BYTES, STORAGE_MAX_BYTES, (int64_t *)&out->disk_bytes,
                      error) < 0)
        return -1;
    if (out->root && out->image)
        return error_invalid(error, "scope.image: a sandbox starts from an image or from scope.root, not from both");
    if (out->user && !user_name_is_valid(out->user))
        return error_invalid(error,
                             "scope.user: must be a name such as root, and not a number: 1 to %d letters, digits, "
                             "dots, dashes and underscores, not beginning with a dot or a dash",
                             USER_NAME_MAX_BYTES);
    return 0;
}

static int decode_path_rules(struct json_object *scope, struct scope *out, struct error *error)
{
    const char *const tops[] = { scope_work_dir(out), out->workspace, NULL };

    if (path_rules_from_json(scope, "scope", 0, tops, &out->path_rules, error) < 0)
        return -1;
    if (out->path_rules.size > 0 && !out->workspace)
        return error_invalid(error, "scope.workspace: is missing, and hide, protect and guard are for paths in it");
    return 0;
}

int request_decode_scope(struct json_object *object, struct scope *out, struct error *error)
{
    static const char *const known[] = {
        "limits", "workspace",  "workspace_at", "mounts", "root",    "network", "syscalls", "cgroup", "image",
        "user",   "disk_bytes", "secrets",      "hide",   "protect", "guard",   "cpus",     NULL,
    };
    static const char *const syscall_sets[] = { "default", "debug", NULL };
    static const char *const cgroup_needs[] = { "required", "optional", NULL };
    struct json_object *limits = NULL;
    int debug = 0, optional = 0;
    int64_t cpus = 0;

    *out = (struct scope){ 0 };
    if (fields_known(object, "scope", known, error) < 0 ||
        field_object(object, "scope", "limits", &limits, error) < 0 ||
        limits_from_json(limits, "scope.limits", false, &out->limits, error) < 0 ||
        decode_workspace(object, out, error) < 0 || decode_workspace_at(object, out, error) < 0 ||
        decode_mounts(object, out, error) < 0 || decode_system(object, out, error) < 0 ||
        decode_network(object, out, error) < 0 || decode_path_rules(object, out, error) < 0 ||
        field_integer(object, "scope", "cpus", 1, CPU_SETSIZE, &cpus, error) < 0 ||
        field_choice(object, "scope", "syscalls", syscall_sets, &debug, error) < 0 ||
        field_choice(object, "scope", "cgroup", cgroup_needs, &optional, error) < 0)
        return -1;
    out->cpus = (uint32_t)cpus;
    out->debug_syscalls = debug;
    out->cgroup_optional = optional;
    return 0;
}

void request_clear_scope(struct scope *scope)
{
    for (size_t i = 0; i < scope->mount_count; i++) {
        free(scope->mounts[i].path);
        free(scope->mounts[i].target);
    }
    free(scope->workspace);
    free(scope->workspace_at);
    free(scope->root);
    free(scope->hosts);
    free(scope->secrets);
    free(scope->path_rules.data);
}

const char *scope_work_dir(const struct scope *scope)
{
    return scope->workspace_at ? scope->workspace_at : USUAL_WORK_DIR;
}

bool scope_writes_host(const struct scope *scope)
{
    for (size_t i = 0; i < scope->mount_count; i++)
        if (scope->mounts[i].writable)
            return true;
    return scope->workspace_mode == WORKSPACE_RW;
}
