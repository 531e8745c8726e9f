#include "proto/messages/plan.h"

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

static bool spec_is_valid(const struct sandbox_spec *spec)
{
    if (spec->network > NETWORK_PORTS || spec->connect.count > SCOPE_MAX_PORTS || spec->bind.count > SCOPE_MAX_PORTS)
        return false;
    for (uint32_t i = 0; i < spec->folder_count; i++) {
        const struct folder *folder = &spec->folders[i];
        if (folder->use > FOLDER_OVERLAY || !FIELD_ENDS(folder->granted) || !FIELD_ENDS(folder->below) ||
            !FIELD_ENDS(folder->target) || folder->granted[0] != '/' || folder->target[0] != '/')
            return false;
    }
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
    if (plan->uid_count > 0 && (plan->uid_first == 0 || plan->uid_count > UINT32_MAX - plan->uid_first))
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
