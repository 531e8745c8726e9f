/* An image in memory: its settings, and its layers, which a key's images share and pay for once. */
#pragma once

#include "daemon/core/image/store.h"
#include "proto/json/json.h"
#include "proto/wire/digest.h"

#include <sys/queue.h>

struct layer {
    char chain[SHA256_HEX_BYTES]; /* names its content together with all that is beneath it */
    uint32_t number;
    uint64_t bytes;
    uint32_t references;
};

/* What a key has in the store. */
struct owner {
    LIST_ENTRY(owner) link;
    struct store *store;
    char key_id[SHA256_HEX_BYTES];
    TAILQ_HEAD(, image) images; /* those that have their name */
    void *layers;               /* a search tree, by chain */
    uint64_t used_bytes;        /* by layers and disks */
    uint32_t run_disks, drafts;
};

struct image {
    TAILQ_ENTRY(image) link;
    struct owner *owner;
    struct json_object *settings; /* `name`, `digest`, `base`, `created_at`, `env`, `workdir` and `user` */
    const char *name, *digest;
    const char *claimed_digest; /* of what it is said to be a copy of, or NULL. Nothing is found by it */
    int64_t made_us; /* Unix time, which a copy keeps: of a fleet's images with one name, the latest counts */
    bool is_copy;
    uint32_t references; /* one for its name, and one for each lease */
    uint32_t layer_count;
    struct layer *layers[];
};

/* Checks and copies the settings. The image has one reference, and room for that many layers. */
struct image *image_new(struct owner *owner, struct json_object *settings, size_t room, struct error *error);
void image_release(struct image *image);

struct layer *owner_find_layer(const struct owner *owner, const char *chain);

/* Puts the owner's layer of that chain on top, which is one like `model` if it has none yet. */
void image_stack(struct image *image, const struct layer *model);

bool image_is_digest(const char *text);
bool image_is_over_host(const struct image *image);
size_t image_env_bytes(const struct image *image);

/* As clients are told of it. */
struct json_object *image_describe(const struct image *image, const char *owner_name, bool shared);

/* As it is stored. `key` is the owner's id. */
struct json_object *image_to_record(const struct image *image);
struct image *image_from_record(struct owner *owner, struct json_object *record, struct error *error);
