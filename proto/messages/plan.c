#include "proto/messages/plan.h"

#include <stdio.h>

size_t spec_size(const struct sandbox_spec *spec)
{
    return offsetof(struct sandbox_spec, folders) + spec->folder_count * sizeof(struct folder);
}

struct sandbox_spec *spec_copy(const struct sandbox_spec *spec)
{
    return memcpy(must(malloc(spec_size(spec))), spec, spec_size(spec));
}

size_t plan_size(const struct plan *plan)
{
    return offsetof(struct plan, spec) + spec_size(&plan->spec);
}

/* Absolute, with no empty, "." or ".." component, so that comparing text says what lies beneath what. */
static bool path_is_tidy(const char *path)
{
    if (strcmp(path, "/") == 0)
        return true;
    do {
        if (*path++ != '/')
            return false;
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length)
            return false;
        path += length;
    } while (*path);
    return true;
}

static bool folder_is_valid(const struct sandbox_spec *spec, const struct folder *folder)
{
    if (!FIELD_ENDS(folder->granted) || !FIELD_ENDS(folder->below) || !FIELD_ENDS(folder->target) ||
        !path_is_tidy(folder->granted) || !path_is_tidy(folder->target))
        return false;
    if (folder->use == FOLDER_IMAGE)
        return strcmp(folder->target, "/") == 0;
    if (strcmp(folder->target, spec_work_dir(spec)) == 0)
        return folder->use <= FOLDER_OVERLAY;
    return (folder->use == FOLDER_READ || folder->use == FOLDER_WRITE) && !target_is_reserved(folder->target);
}

static bool stored_is_valid(const struct sandbox_spec *spec)
{
    const struct stored *stored = &spec->stored;

    if (stored->layer_count > IMAGE_MAX_LAYERS || !FIELD_ENDS(stored->digest) ||
        stored->disk_bytes > STORAGE_MAX_BYTES || (stored->layer_count > 0 && spec_folder(spec, FOLDER_IMAGE)))
        return false;
    if (!stored->is_job)
        return stored->draft == 0;
    return (stored->draft == 0) != (stored->layer_count == 0) && stored->disk_bytes == 0 && !spec->session &&
           spec->network == NETWORK_NONE && spec->folder_count == 0 && !*spec->workspace_at && !*spec->user;
}

static bool path_rules_are_valid(const struct sandbox_spec *spec)
{
    size_t size = spec->path_rules_bytes, count = 0;

    if (size > sizeof spec->path_rules || (size > 0 && spec->path_rules[size - 1] != '\0'))
        return false;
    FOR_EACH_PATH_RULE(rule, spec->path_rules, size) {
        char path[TASK_PATTERN_BYTES + 1];
        if (strlen(rule) < 2 || ++count > PATH_RULES_MAX ||
            snprintf(path, sizeof path, "/%s", path_rule_pattern(rule)) >= (int)sizeof path || !path_is_tidy(path))
            return false;
    }
    return true;
}

bool spec_is_valid(const struct sandbox_spec *spec)
{
    if (spec->network > NETWORK_PORTS || spec->connect.count > SCOPE_MAX_PORTS || spec->bind.count > SCOPE_MAX_PORTS ||
        spec->folder_count > PLAN_MAX_FOLDERS)
        return false;
    if (spec->overlay_scratch_bytes > limit_specs[LIMIT_SCRATCH_BYTES].max || !path_rules_are_valid(spec) ||
        (spec->has_secrets && spec->network != NETWORK_PROXY))
        return false;
    if ((CPU_COUNT(&spec->cpus) > 0 && !spec->keeps_cpus) ||
        (spec->work_is_sealed && (spec->session || spec->stored.is_job)))
        return false;
    if (!FIELD_ENDS(spec->user) || (*spec->user && !user_name_is_valid(spec->user)) || !stored_is_valid(spec))
        return false;
    if (!FIELD_ENDS(spec->workspace_at) || !path_is_tidy(spec_work_dir(spec)) ||
        target_is_reserved(spec_work_dir(spec)))
        return false;
    for (uint32_t i = 0; i < spec->folder_count; i++)
        if (!folder_is_valid(spec, &spec->folders[i]) ||
            (i > 0 && strcmp(spec->folders[i - 1].target, spec->folders[i].target) >= 0))
            return false;
    return true;
}

static bool place_is_valid(const struct cgroup_place *place)
{
    if (place->version > 2 || place->tree_count > CGROUP_ROLE_COUNT ||
        (place->version == 0) != (place->tree_count == 0))
        return false;
    for (uint32_t i = 0; i < place->tree_count; i++)
        if (!FIELD_ENDS(place->trees[i].name) || !FIELD_ENDS(place->trees[i].path))
            return false;
    return true;
}

bool plan_is_valid(const struct plan *plan, size_t size)
{
    if (size < offsetof(struct plan, spec.folders) || plan->type != MESSAGE_PLAN || plan->version != PLAN_VERSION ||
        plan->spec.folder_count > PLAN_MAX_FOLDERS || size != plan_size(plan))
        return false;
    if (plan->host_id == UINT32_MAX || !FIELD_ENDS(plan->store) || (plan->is_paired && plan->spec.session))
        return false;
    return plan->cores > 0 && plan->guarded.count <= PLAN_MAX_GUARDED &&
           plan->guarded.private_count <= plan->guarded.count && place_is_valid(&plan->cgroup) &&
           spec_is_valid(&plan->spec);
}

const struct folder *spec_folder(const struct sandbox_spec *spec, enum folder_use use)
{
    for (uint32_t i = 0; i < spec->folder_count; i++)
        if (spec->folders[i].use == use)
            return &spec->folders[i];
    return NULL;
}

bool spec_is_root(const struct sandbox_spec *spec)
{
    return strcmp(spec->user, "root") == 0;
}

uint32_t spec_id(const struct sandbox_spec *spec)
{
    return spec_is_root(spec) ? 0 : SANDBOX_ID;
}

bool spec_has_host_system(const struct sandbox_spec *spec)
{
    return !spec->stored.is_job && !spec_has_image_root(spec) && !spec_folder(spec, FOLDER_IMAGE);
}

bool spec_has_image_root(const struct sandbox_spec *spec)
{
    return spec->stored.layer_count > 0 && !spec->stored.over_host && !spec->stored.is_job;
}

bool spec_has_writable_root(const struct sandbox_spec *spec)
{
    return spec_has_image_root(spec) && (spec_is_root(spec) || spec->stored.disk_bytes > 0);
}

static bool has_path_rule(const struct sandbox_spec *spec, unsigned kind)
{
    FOR_EACH_PATH_RULE(rule, spec->path_rules, spec->path_rules_bytes)
        if ((path_rule_flags(rule) & PATH_HIDE) == kind)
            return true;
    return false;
}

bool spec_hides_paths(const struct sandbox_spec *spec)
{
    return has_path_rule(spec, PATH_HIDE);
}

bool spec_has_sweeper(const struct sandbox_spec *spec)
{
    return has_path_rule(spec, 0) && spec_folder(spec, FOLDER_WRITE);
}

const char *spec_work_dir(const struct sandbox_spec *spec)
{
    return *spec->workspace_at ? spec->workspace_at : USUAL_WORK_DIR;
}

const struct folder *spec_workspace(const struct sandbox_spec *spec)
{
    for (uint32_t i = 0; i < spec->folder_count; i++)
        if (strcmp(spec->folders[i].target, spec_work_dir(spec)) == 0)
            return &spec->folders[i];
    return NULL;
}

size_t release_size(const struct release *release)
{
    return offsetof(struct release, patterns) + (size_t)release->pattern_count * TASK_PATTERN_BYTES;
}

bool release_is_valid(const struct release *release, size_t size)
{
    if (size < offsetof(struct release, patterns) || release->type != MESSAGE_RELEASE ||
        release->pattern_count > TASK_MAX_PATTERNS || size != release_size(release))
        return false;
    for (uint32_t i = 0; i < release->pattern_count; i++)
        if (!FIELD_ENDS(release->patterns[i]))
            return false;
    return true;
}

const char *stored_lowerdir(const struct stored *stored)
{
    static char list[IMAGE_MAX_LAYERS * STORE_NAME_BYTES + 1];
    char *end = list;

    for (uint32_t i = stored->layer_count; i-- > 0;)
        end += sprintf(end, STORE_NAME_FORMAT "%s", stored->layers[i], i > 0 ? ":" : "");
    return list;
}
