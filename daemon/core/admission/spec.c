#include "daemon/core/admission/spec.h"

#include "daemon/config/grant.h"

#include <stdio.h>

static int add_folder(struct sandbox_spec *spec, const struct grant *grant, enum folder_use use, const char *path,
                      const char *target, struct error *error)
{
    struct folder *folder = &spec->folders[spec->folder_count++];
    const char *below = NULL;
    const struct granted_folder *granted = grant_find_folder(grant, path, use == FOLDER_WRITE, &below);

    if (!granted)
        return error_set(error, REASON_SCOPE_DENIED, "%s is not in the key's grant", path);
    memset(folder, 0, sizeof *folder);
    folder->use = use;
    if (snprintf(folder->granted, sizeof folder->granted, "%s", granted->real) >= SCOPE_PATH_BYTES)
        return error_invalid(error, "the real path of %s is over %d bytes", granted->written, SCOPE_PATH_BYTES - 1);
    snprintf(folder->below, sizeof folder->below, "%s", below);
    snprintf(folder->target, sizeof folder->target, "%s", target);
    return 0;
}

static int by_target(const void *left, const void *right)
{
    return strcmp(((const struct folder *)left)->target, ((const struct folder *)right)->target);
}

static void add_path_rules(struct sandbox_spec *spec, const struct bytes *rules)
{
    if (rules->size == 0 || spec->folder_count == 0)
        return;
    memcpy(spec->path_rules + spec->path_rules_bytes, rules->data, rules->size);
    spec->path_rules_bytes += (uint32_t)rules->size;
}

int spec_from_scope(const struct scope *scope, const struct limits *limits, const struct grant *grant,
                    struct sandbox_spec *spec, struct error *error)
{
    static const enum folder_use uses[] = {
        [WORKSPACE_RO] = FOLDER_READ, [WORKSPACE_RW] = FOLDER_WRITE, [WORKSPACE_OVERLAY] = FOLDER_OVERLAY
    };

    /* Files can go over a read-only folder, but not into it. */
    enum folder_use use = scope->work_is_sealed ? FOLDER_OVERLAY : uses[scope->workspace_mode];

    memset(spec, 0, offsetof(struct sandbox_spec, folders));
    spec->network = scope->network;
    spec->debug_syscalls = scope->debug_syscalls;
    spec->write_root_owned = scope_writes_host(scope) && grant->write_root_owned;
    spec->has_secrets = scope_has_secret_proxy(scope);
    spec->connect = scope->connect;
    spec->bind = scope->bind;
    spec->work_is_sealed = scope->work_is_sealed;
    if (scope->workspace && use == FOLDER_OVERLAY)
        spec->overlay_scratch_bytes = limits->of[LIMIT_SCRATCH_BYTES];
    if (scope->user && strcmp(scope->user, SANDBOX_NAME) != 0)
        snprintf(spec->user, sizeof spec->user, "%s", scope->user);
    if (strcmp(scope_work_dir(scope), USUAL_WORK_DIR) != 0)
        snprintf(spec->workspace_at, sizeof spec->workspace_at, "%s", scope_work_dir(scope));
    if ((scope->root && add_folder(spec, grant, FOLDER_IMAGE, scope->root, "/", error) < 0) ||
        (scope->workspace && add_folder(spec, grant, use, scope->workspace, scope_work_dir(scope), error) < 0))
        return -1;
    for (size_t i = 0; i < scope->mount_count; i++)
        if (add_folder(spec, grant, scope->mounts[i].writable ? FOLDER_WRITE : FOLDER_READ, scope->mounts[i].path,
                       scope->mounts[i].target, error) < 0)
            return -1;
    add_path_rules(spec, &scope->path_rules);
    add_path_rules(spec, &grant->path_rules);
    /* A folder sorts before those beneath it, and so never covers them. */
    qsort(spec->folders, spec->folder_count, sizeof *spec->folders, by_target);
    return 0;
}
