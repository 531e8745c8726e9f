#include "daemon/core/image/lease.h"

#include "daemon/core/admission/exec_size.h"
#include "proto/messages/variables.h"

#include <stdio.h>

static bool has_variable(const struct task *task, size_t among, const char *variable)
{
    size_t length = strcspn(variable, "=") + 1;

    for (size_t i = 0; i < among; i++)
        if (strncmp(task->variables[i], variable, length) == 0)
            return true;
    return false;
}

/* Of two in the image with one name, the later counts. */
/* An image's own place for certificate authorities would leave out the proxy's. */
static bool names_trust(const char *variable)
{
    for (char *const *own = trust_variables; *own; own++)
        if (strncmp(variable, *own, strcspn(*own, "=") + 1) == 0)
            return true;
    return false;
}

static int add_variables(struct json_object *env, const struct scope *scope, struct task *task, struct error *error)
{
    size_t count = get_length(env);

    if (task->variable_count + count > TASK_MAX_VARIABLES)
        return error_invalid(error, "env: with the image's there are %zu variables, and the most is %d",
                             task->variable_count + count, TASK_MAX_VARIABLES);
    task->variables = must(reallocarray(task->variables, task->variable_count + count + 1, sizeof(char *)));
    while (count-- > 0) {
        const char *variable = json_object_get_string(json_object_array_get_idx(env, count));
        if (!has_variable(task, task->variable_count, variable) &&
            !(scope_has_secret_proxy(scope) && names_trust(variable)))
            task->variables[task->variable_count++] = must(strdup(variable));
    }
    return 0;
}

static bool can_be_workspace(const struct scope *scope, const char *folder)
{
    for (size_t i = 0; i < scope->mount_count; i++)
        if (path_below(folder, scope->mounts[i].target))
            return false;
    return !target_is_reserved(folder);
}

/* A task that brings or collects files starts where those are. */
static void choose_folder(const char *workdir, struct request *request)
{
    struct scope *scope = &request->scope;
    struct task *task = &request->task;

    if (!workdir || scope->workspace || scope->workspace_at)
        return;
    if (can_be_workspace(scope, workdir))
        scope->workspace_at = must(strdup(workdir));
    else if (!task->cwd && task->file_count == 0 && task->pattern_count == 0)
        task->cwd = workdir;
}

int lease_apply(const struct lease *lease, struct admitted *admitted, struct error *error)
{
    struct request *request = &admitted->request;

    if (!lease->image)
        return 0;
    struct json_object *settings = lease->image->settings;
    choose_folder(get_string(settings, "workdir"), request);
    if (!request->scope.user)
        request->scope.user = get_string(settings, "user");
    if (add_variables(get_field(settings, "env"), &request->scope, &request->task, error) < 0)
        return -1;
    return request_kind(request) == KIND_RUN ? exec_size_check(request, admitted->limits.of[LIMIT_STACK_BYTES], error)
                                             : 0;
}

void lease_hold(struct lease *lease, struct image *image)
{
    lease->image = image;
    if (image)
        image->references++;
}

int lease_take(struct lease *lease, struct admitted *admitted, struct error *error)
{
    const char *name = admitted->request.scope.image;

    if (!name)
        return 0;
    lease_hold(lease, catalog_find(lease->catalog, admitted->principal.key_id, name, error));
    return lease->image ? lease_apply(lease, admitted, error) : -1;
}

bool lease_must_wait(const struct lease *lease, const struct admitted *admitted)
{
    uint64_t bytes = admitted->request.scope.disk_bytes;

    if (bytes == 0 || request_kind(&admitted->request) != KIND_RUN)
        return false;
    const struct owner *owner = catalog_owner(lease->catalog, admitted->principal.key_id);
    return owner->run_disks > 0 && bytes > catalog_room(lease->catalog, owner);
}

static void charge(struct lease *lease, struct owner *owner, uint64_t bytes)
{
    lease->payer = owner;
    lease->disk_bytes = bytes;
    owner->used_bytes += bytes;
    owner->run_disks += lease->disk == 0;
}

int lease_add_disk(struct lease *lease, const struct admitted *admitted, struct error *error)
{
    uint64_t bytes = admitted->request.scope.disk_bytes;

    if (bytes == 0)
        return 0;
    struct owner *owner = catalog_owner(lease->catalog, admitted->principal.key_id);
    if (bytes > catalog_room(lease->catalog, owner))
        return catalog_refuse_quota(lease->catalog, owner, "scope.disk_bytes: the disk does not fit", error);
    if (request_kind(&admitted->request) == KIND_SESSION)
        lease->disk = store_new_number(owner->store);
    lease->disk_is_new = lease->disk != 0;
    charge(lease, owner, bytes);
    return 0;
}

void lease_restore_disk(struct lease *lease, const struct admitted *admitted, uint32_t number)
{
    lease->disk = number;
    store_hold(&lease->catalog->store, number);
    charge(lease, catalog_owner(lease->catalog, admitted->principal.key_id), admitted->request.scope.disk_bytes);
}

void lease_into_spec(const struct lease *lease, const struct limits *limits, struct sandbox_spec *spec)
{
    const struct image *image = lease->image;
    struct stored *stored = &spec->stored;

    stored->disk = lease->disk;
    stored->disk_is_new = lease->disk_is_new;
    stored->disk_bytes = lease->disk_bytes;
    if (!image)
        return;
    spec->overlay_scratch_bytes = limits->of[LIMIT_SCRATCH_BYTES];
    stored->over_host = image_is_over_host(image);
    stored->layer_count = image->layer_count;
    for (uint32_t i = 0; i < image->layer_count; i++)
        stored->layers[i] = image->layers[i]->number;
    (void)snprintf(stored->digest, sizeof stored->digest, "%s", image->digest);
}

bool lease_is_allowed(const struct lease *lease, const char *key_id)
{
    return !lease->image || catalog_may_use(lease->catalog, key_id, lease->image);
}

void lease_drop(struct lease *lease)
{
    image_release(lease->image);
    if (lease->payer) {
        lease->payer->used_bytes -= lease->disk_bytes;
        lease->payer->run_disks -= lease->disk == 0;
    }
    if (lease->disk != 0)
        store_release(&lease->catalog->store, PART_DISKS, lease->disk);
    *lease = (struct lease){ lease->catalog };
}
