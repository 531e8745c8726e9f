#include "daemon/core/image/image.h"

#include "proto/base/timestamp.h"

#include <search.h>

#define DIGEST_PREFIX "sha256:"

static const char *const setting_names[] = { "name", "digest", "base", "created_at", "env", "workdir", "user" };

static int by_chain(const void *left, const void *right)
{
    return strcmp(((const struct layer *)left)->chain, ((const struct layer *)right)->chain);
}

bool image_is_digest(const char *text)
{
    return strncmp(text, DIGEST_PREFIX, strlen(DIGEST_PREFIX)) == 0 &&
           sha256_hex_is_valid(text + strlen(DIGEST_PREFIX));
}

static bool env_is_valid(struct json_object *env)
{
    bool valid = json_object_is_type(env, json_type_array);
    struct error ignored;

    for (size_t i = 0; valid && i < get_length(env); i++) {
        const char *variable = "";
        valid = value_string(json_object_array_get_idx(env, i), SIZE_MAX, &variable, &ignored) == 0 &&
                *variable != '=' && strchr(variable, '=');
    }
    return valid;
}

/* The name of the first that is wrong. They come from a program that has read a hostile archive. */
static const char *find_bad_setting(struct json_object *settings)
{
    const char *digest = get_string(settings, "digest"), *base = get_string(settings, "base");
    const char *workdir = get_string(settings, "workdir"), *user = get_string(settings, "user");

    if (!get_string(settings, "name"))
        return "name";
    if (!digest || !image_is_digest(digest))
        return "digest";
    if (get_field(settings, "claimed_digest") && !image_is_digest(get_string(settings, "claimed_digest") ?: ""))
        return "claimed_digest";
    if (!base || (strcmp(base, "image") != 0 && strcmp(base, "host") != 0))
        return "base";
    if (!env_is_valid(get_field(settings, "env")))
        return "env";
    if (get_field(settings, "workdir") && (!workdir || *workdir != '/' || strlen(workdir) >= SCOPE_PATH_BYTES))
        return "workdir";
    return get_field(settings, "user") && (!user || !user_name_is_valid(user)) ? "user" : NULL;
}

static struct json_object *copy_settings(struct json_object *from)
{
    struct json_object *copy = must(json_object_new_object());

    for (size_t i = 0; i < COUNT(setting_names); i++)
        put_field(copy, setting_names[i], json_object_get(get_field(from, setting_names[i])));
    if (get_field(from, "claimed_digest"))
        put_string(copy, "claimed_digest", get_string(from, "claimed_digest"));
    return copy;
}

struct image *image_new(struct owner *owner, struct json_object *settings, size_t room, struct error *error)
{
    const char *bad = find_bad_setting(settings);

    if (bad) {
        error_set(error, REASON_BAD_IMAGE, "the image's %s is not valid, or is too long", bad);
        return NULL;
    }
    if (room == 0 || room > IMAGE_MAX_LAYERS) {
        error_set(error, REASON_BAD_IMAGE, "the image has %zu layers, and may have 1 to %d", room, IMAGE_MAX_LAYERS);
        return NULL;
    }
    struct image *image = must(calloc(1, sizeof *image + room * sizeof(struct layer *)));
    image->owner = owner;
    image->settings = copy_settings(settings);
    image->name = get_string(image->settings, "name");
    image->digest = get_string(image->settings, "digest");
    image->claimed_digest = get_string(image->settings, "claimed_digest");
    image->made_us =
        get_integer(settings, "made_us") ?: MIN(MAX(get_integer(settings, "created_at"), 0), TIMESTAMP_MAX) * 1000000;
    image->references = 1;
    return image;
}

struct layer *owner_find_layer(const struct owner *owner, const char *chain)
{
    struct layer wanted;

    memcpy(wanted.chain, chain, sizeof wanted.chain);
    struct layer **found = tfind(&wanted, &owner->layers, by_chain);
    return found ? *found : NULL;
}

void image_stack(struct image *image, const struct layer *model)
{
    struct owner *owner = image->owner;
    struct layer *layer = owner_find_layer(owner, model->chain);

    if (!layer) {
        layer = must(malloc(sizeof *layer));
        *layer = *model;
        layer->references = 0;
        must(tsearch(layer, &owner->layers, by_chain));
        store_hold(owner->store, layer->number);
        owner->used_bytes += layer->bytes;
    }
    layer->references++;
    image->layers[image->layer_count++] = layer;
}

void image_release(struct image *image)
{
    if (!image || --image->references > 0)
        return;
    struct owner *owner = image->owner;
    for (uint32_t i = 0; i < image->layer_count; i++) {
        struct layer *layer = image->layers[i];

        if (--layer->references > 0)
            continue;
        tdelete(layer, &owner->layers, by_chain);
        owner->used_bytes -= layer->bytes;
        store_release(owner->store, PART_LAYERS, layer->number);
        free(layer);
    }
    json_object_put(image->settings);
    free(image);
}

bool image_is_over_host(const struct image *image)
{
    return strcmp(get_string(image->settings, "base"), "host") == 0;
}

size_t image_env_bytes(const struct image *image)
{
    struct json_object *env = get_field(image->settings, "env");
    size_t bytes = 0;

    for (size_t i = 0; i < get_length(env); i++)
        bytes += (size_t)json_object_get_string_len(json_object_array_get_idx(env, i)) + 64; /* what json-c adds */
    return bytes;
}

struct json_object *image_describe(const struct image *image, const char *owner_name, bool shared)
{
    struct json_object *description = copy_settings(image->settings);
    uint64_t bytes = 0;

    for (uint32_t i = 0; i < image->layer_count; i++)
        bytes += image->layers[i]->bytes;
    put_string(description, "key_name", owner_name);
    put_bool(description, "shared", shared);
    put_integer(description, "bytes", (int64_t)bytes);
    put_integer(description, "layers", image->layer_count);
    return description;
}

struct json_object *image_to_record(const struct image *image)
{
    struct json_object *record = copy_settings(image->settings);

    put_string(record, "key", image->owner->key_id);
    put_integer(record, "made_us", image->made_us);
    struct json_object *layers = put_array(record, "layers");
    for (uint32_t i = 0; i < image->layer_count; i++) {
        struct json_object *layer = append_object(layers);

        put_string(layer, "chain", image->layers[i]->chain);
        put_integer(layer, "number", image->layers[i]->number);
        put_integer(layer, "bytes", (int64_t)image->layers[i]->bytes);
    }
    return record;
}

static int stack_recorded(struct image *image, struct json_object *recorded, struct error *error)
{
    const char *chain = get_string(recorded, "chain");
    struct layer model = { .number = (uint32_t)get_integer(recorded, "number"),
                           .bytes = (uint64_t)get_integer(recorded, "bytes") };

    if (!chain || !sha256_hex_is_valid(chain))
        return error_invalid(error, "a layer's chain is not valid");
    memcpy(model.chain, chain, sizeof model.chain);
    const struct layer *known = owner_find_layer(image->owner, chain);
    if (!known && !store_has(image->owner->store, PART_LAYERS, model.number))
        return error_invalid(error, "the layer %s of the image %s is missing", store_name(model.number).text,
                             image->name);
    /* It was stored again while this record was damaged. The next start may find no record of that copy. */
    if (known && known->number != model.number)
        store_hold(image->owner->store, model.number);
    image_stack(image, &model);
    return 0;
}

struct image *image_from_record(struct owner *owner, struct json_object *record, struct error *error)
{
    struct json_object *layers = NULL;

    if (field_required(field_array(record, "", "layers", IMAGE_MAX_LAYERS, &layers, error), "", "layers", error) < 0)
        return NULL;
    for (size_t i = 0; i < get_length(layers); i++)
        store_reserve(owner->store, (uint32_t)get_integer(json_object_array_get_idx(layers, i), "number"));
    struct image *image = image_new(owner, record, get_length(layers), error);
    for (size_t i = 0; image && i < get_length(layers); i++) {
        if (stack_recorded(image, json_object_array_get_idx(layers, i), error) < 0) {
            image_release(image);
            return NULL;
        }
    }
    return image;
}
