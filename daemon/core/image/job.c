#include "daemon/core/image/job.h"

#include "daemon/core/admission/copy.h"

#include <stdio.h>

/* Each may fill what is left of the key's storage before it is known which of them fits. */
#define DRAFTS_AT_ONCE 4

enum { EXIT_BAD_IMAGE = 2, EXIT_OVER_QUOTA = 3 };

static void merge_env(struct json_object *env, struct json_object *old, const struct request *request)
{
    for (size_t i = 0; old && i < get_length(old); i++) {
        const char *variable = json_object_get_string(json_object_array_get_idx(old, i));
        auto_free char *name = must(strndup(variable, strcspn(variable, "=")));

        if (!get_field(get_field(request->json, "env"), name))
            append_string(env, variable);
    }
    for (size_t i = 0; i < request->task.variable_count; i++)
        append_string(env, request->task.variables[i]);
}

/* The session's own variables stay out: they may be secret, and the settings go into receipts. */
static struct json_object *inherit_settings(const struct image *parent, const struct scope *session,
                                            const struct request *request)
{
    struct json_object *settings = must(json_object_new_object()), *old = parent ? parent->settings : NULL;
    bool has_own_folder = session->workspace_at && !session->workspace;

    put_string(settings, "base", get_string(old, "base") ?: "host");
    merge_env(put_array(settings, "env"), get_field(old, "env"), request);
    put_string(settings, "workdir", has_own_folder ? session->workspace_at : get_string(old, "workdir"));
    put_string(settings, "user", session->user);
    return settings;
}

static int check_snapshot(const struct image *parent, const struct scope *session, struct error *error)
{
    if (session->root)
        return error_invalid(error, "session: it runs on a host folder (scope.root), which no image can name; import "
                                    "that folder as an image, and open a session from it");
    if (parent && parent->layer_count == IMAGE_MAX_LAYERS)
        return error_set(error, REASON_TOO_LARGE,
                         "session: its image has %d layers, which is the most; export that image and import it again "
                         "to make them one",
                         IMAGE_MAX_LAYERS);
    return 0;
}

/* A copy belongs to the key that asked for it, and would outlast a loan. */
static int check_source(const struct image *image, const struct admitted *admitted, struct json_object *copy,
                        struct error *error)
{
    const char *digest = get_string(copy, "digest");

    if (strcmp(image->owner->key_id, admitted->principal.key_id) != 0)
        return error_set(error, REASON_FORBIDDEN, "the image is only shared with this key, so it is not copied");
    if (strcmp(image->digest, digest) != 0 && strcmp(image->claimed_digest ?: image->digest, digest) != 0)
        return error_set(error, REASON_UNKNOWN_IMAGE, "the image has been replaced");
    return 0;
}

struct image_job *image_job_new(struct lease *lease, struct admitted *admitted, const struct scope *session,
                                struct error *error)
{
    const struct session_action *action = &admitted->request.action;
    struct task *task = &admitted->request.task;
    struct json_object *copy = copy_of(&admitted->request);

    if (action->kind != ACTION_EXPORT && image_is_digest(action->name)) {
        error_invalid(error, "name: it has the form of a digest, which always means that content; choose another");
        return NULL;
    }
    if (session && check_snapshot(lease->image, session, error) < 0)
        return NULL;
    if (action->kind == ACTION_EXPORT) {
        lease_hold(lease, catalog_find(lease->catalog, admitted->principal.key_id, action->name, error));
        if (!lease->image || (copy && check_source(lease->image, admitted, copy, error) < 0))
            return NULL;
    }
    struct image_job *job = must(calloc(1, sizeof *job));
    job->lease = lease;
    job->owner = catalog_owner(lease->catalog, admitted->principal.key_id);
    if (session)
        job->settings = inherit_settings(lease->image, session, &admitted->request);
    else if (lease->image)
        job->settings = json_object_get(lease->image->settings);
    task->args = must(calloc(5, sizeof *task->args));
    task->args[task->arg_count++] = action_name(action->kind);
    task->args[task->arg_count++] = action->name;
    if (copy) {
        task->args[task->arg_count++] = "for";
        task->args[task->arg_count++] = get_string(copy, "of");
        job->skips_queue = action->kind == ACTION_EXPORT && !lease->catalog->is_exporting_copy;
        lease->catalog->is_exporting_copy |= job->skips_queue;
    }
    return job;
}

void image_job_free(struct image_job *job)
{
    if (!job)
        return;
    if (job->skips_queue)
        job->lease->catalog->is_exporting_copy = false;
    if (job->draft != 0) {
        job->owner->drafts--;
        store_release(job->owner->store, PART_DRAFTS, job->draft);
    }
    json_object_put(job->settings);
    free(job);
}

bool image_job_may_start(const struct image_job *job, const struct command *command)
{
    return command->admitted.request.action.kind == ACTION_EXPORT || job->owner->drafts < DRAFTS_AT_ONCE;
}

int image_job_start(struct image_job *job, struct command *command, struct sandbox_spec *spec, struct error *error)
{
    enum action_kind kind = command->admitted.request.action.kind;
    struct task *task = &job->task;

    memset(spec, 0, offsetof(struct sandbox_spec, folders));
    spec->stored.is_job = true;
    task->args = job->args;
    task->args[task->arg_count++] = JOB_PROGRAM;
    task->args[task->arg_count++] = action_name(kind);
    command->sent = task;
    command->output.is_ours = true;
    if (kind == ACTION_EXPORT) {
        lease_into_spec(job->lease, &command->admitted.limits, spec);
        task->args[task->arg_count++] = JOB_IMAGE;
        task->args[task->arg_count++] = json_text(job->settings, NULL);
        return 0;
    }
    if ((spec->stored.draft = job->draft = store_make_draft(job->owner->store)) == 0)
        return error_set(error, REASON_IMAGE_FAILED, "cannot make a folder in the daemon's state folder: %s",
                         strerror(errno));
    job->owner->drafts++;
    (void)snprintf(job->max_bytes, sizeof job->max_bytes, "%" PRIu64, catalog_room(job->lease->catalog, job->owner));
    task->args[task->arg_count++] = job->max_bytes;
    return 0;
}

static void hash_words(const char *const *words, char out[SHA256_HEX_BYTES])
{
    struct digest digest = { 0 };

    for (; *words; words++) {
        digest_add(&digest, *words, strlen(*words));
        digest_add(&digest, "\n", 1);
    }
    digest_hex(&digest, out);
}

static const char *diff_id(struct json_object *layers, size_t index)
{
    return get_string(json_object_array_get_idx(layers, index), "diff_id") ?: "";
}

/* The same bytes mean another layer to an import than to a snapshot, so the chain says which it was. */
static int stack_new(const struct image_job *job, struct image *image, const char *how, struct json_object *layers,
                     size_t index, struct error *error)
{
    const char *below = image->layer_count > 0 ? image->layers[image->layer_count - 1]->chain : "";
    int64_t bytes = get_integer(json_object_array_get_idx(layers, index), "bytes");
    struct layer model = { .bytes = MIN((uint64_t)bytes, STORAGE_MAX_BYTES) };

    hash_words((const char *[]){ below, how, diff_id(layers, index), NULL }, model.chain);
    if (!owner_find_layer(job->owner, model.chain) &&
        (model.number = store_keep_layer(job->owner->store, job->draft, index)) == 0)
        return error_set(error, REASON_IMAGE_FAILED, "cannot keep the image's layer: %s", strerror(errno));
    image_stack(image, &model);
    if (model.number != 0)
        store_release(job->owner->store, PART_LAYERS, model.number);
    return 0;
}

static void put_digest(struct json_object *settings, const char *const *words)
{
    char hex[SHA256_HEX_BYTES], digest[IMAGE_DIGEST_BYTES];

    hash_words(words, hex);
    (void)snprintf(digest, sizeof digest, "sha256:%s", hex);
    put_string(settings, "digest", digest);
}

/*
 * An export makes the layers one, which gives another digest. A copy goes on under the first one only on a trusted
 * host's word. Any other gets a digest of what has really come.
 */
static void put_origin(struct json_object *settings, struct json_object *copy, bool is_trusted)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    int64_t made_us = copy ? get_integer(copy, "made_us") : now.tv_sec * 1000000 + now.tv_nsec / 1000;
    put_integer(settings, "made_us", made_us);
    put_integer(settings, "created_at", made_us / 1000000);
    json_object_object_del(settings, "claimed_digest");
    if (!copy)
        return;
    put_string(settings, "base", get_string(copy, "base"));
    put_string(settings, is_trusted ? "digest" : "claimed_digest", get_string(copy, "digest"));
    if (!is_trusted)
        put_digest(settings,
                   (const char *[]){ "copy", get_string(copy, "base"), get_string(settings, "digest") ?: "", NULL });
}

static struct json_object *keep_image(const struct image_job *job, const struct request *request, const char *text,
                                      struct error *error)
{
    const struct session_action *action = &request->action;
    const struct image *parent = job->lease->image;
    auto_json struct json_object *report = NULL;
    struct json_object *layers = NULL;

    if (json_parse_object(text, strlen(text), &report, error) < 0 ||
        field_required(field_array(report, "", "layers", IMAGE_MAX_LAYERS, &layers, error), "", "layers", error) < 0) {
        error_prefix(error, "the report of sallyport-image");
        error->reason = REASON_IMAGE_FAILED;
        return NULL;
    }
    struct json_object *settings = job->settings ?: report;
    if (job->settings)
        put_digest(settings, (const char *[]){ parent ? parent->digest : "", diff_id(layers, 0),
                                               json_text(settings, NULL), NULL });
    put_string(settings, "name", action->name);
    put_origin(settings, copy_of(request), job->end.is_trusted);

    struct image *image =
        image_new(job->owner, settings, (parent ? parent->layer_count : 0) + get_length(layers), error);
    int status = image ? 0 : -1;
    if (image)
        image->is_copy = copy_of(request) != NULL;
    for (uint32_t i = 0; image && parent && i < parent->layer_count; i++)
        image_stack(image, parent->layers[i]);
    for (size_t i = 0; status == 0 && i < get_length(layers); i++)
        status = stack_new(job, image, action_name(action->kind), layers, i, error);
    struct json_object *description = status == 0 && catalog_add(job->lease->catalog, image, error) == 0
                                          ? catalog_describe(job->lease->catalog, job->owner->key_id, image)
                                          : NULL;
    image_release(image);
    return description;
}

static void explain_failure(const struct image_job *job, const struct command *command, struct error *error)
{
    const struct verdict *verdict = &command->verdict;
    const char *said = output_text(&command->output.streams[1]);
    bool exited = verdict->outcome == OUTCOME_EXITED;

    if (!exited || !*said) {
        error_set(error, REASON_IMAGE_FAILED, "the %s did not finish: its outcome was %s",
                  action_name(command->admitted.request.action.kind), outcome_names[verdict->outcome]);
        return;
    }
    error_set(error, verdict->code == EXIT_BAD_IMAGE ? REASON_BAD_IMAGE : REASON_IMAGE_FAILED, "%.*s",
              (int)strcspn(said, "\n"), said);
    const struct error cause = *error;
    if (verdict->code == EXIT_OVER_QUOTA)
        catalog_refuse_quota(job->lease->catalog, job->owner, cause.message, error);
}

/* The program may have stopped reading early, and the agent has also hashed any bytes that we refused. */
static int check_copy(const struct image_job *job, const struct command *command, struct error *error)
{
    struct json_object *copy = copy_of(&command->admitted.request);
    char sha256[SHA256_HEX_BYTES];

    if (!copy)
        return 0;
    if (!*job->end.sha256)
        return error_set(error, REASON_BAD_IMAGE, "the copy ended before its archive had been checked");
    digest_hex(&command->input.digest, sha256);
    if (strcmp(sha256, job->end.sha256) != 0)
        return error_set(error, REASON_BAD_IMAGE, "the archive that was imported is not the one that was checked");
    if (!job->end.is_trusted && json_object_get_boolean(get_field(copy, "by_digest")))
        return error_set(error, REASON_BAD_IMAGE, FLEET_DIGEST_NEEDS_KEYS);
    return 0;
}

void image_job_finish(struct image_job *job, struct command *command, struct json_object *result)
{
    const struct session_action *action = &command->admitted.request.action;
    struct json_object *image = NULL;
    struct error error = { .reason = REASON_IMAGE_FAILED };

    if (command->verdict.outcome != OUTCOME_EXITED || command->verdict.code != 0)
        explain_failure(job, command, &error);
    else if (action->kind == ACTION_EXPORT)
        image = catalog_describe(job->lease->catalog, job->owner->key_id, job->lease->image);
    else if (check_copy(job, command, &error) == 0)
        image = keep_image(job, &command->admitted.request, output_text(&command->output.streams[0]), &error);
    if (image) {
        put_field(result, "image", image);
        return;
    }
    struct json_object *failure = put_object(result, "failure");
    put_string(failure, "reason", reason_name(error.reason));
    put_string(failure, "message", error.message);
}
