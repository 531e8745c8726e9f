#include "daemon/core/image/catalog.h"

#include "daemon/core/image/record.h"

/* These keep a key's list within a message, and its part of the daemon's memory small. */
#define KEY_MAX_IMAGES 2000
#define KEY_MAX_ENV_BYTES (4 * MIB)

struct record_name {
    char text[SHA256_HEX_BYTES];
};

static struct record_name name_record(const struct image *image)
{
    struct digest digest = { 0 };
    struct record_name name;

    digest_add(&digest, image->owner->key_id, strlen(image->owner->key_id));
    digest_add(&digest, image->name, strlen(image->name));
    digest_hex(&digest, name.text);
    return name;
}

struct owner *catalog_owner(struct catalog *catalog, const char *key_id)
{
    struct owner *owner;

    LIST_FOREACH(owner, &catalog->owners, link)
        if (strcmp(owner->key_id, key_id) == 0)
            return owner;
    owner = must(calloc(1, sizeof *owner));
    owner->store = &catalog->store;
    memcpy(owner->key_id, key_id, sizeof owner->key_id);
    TAILQ_INIT(&owner->images);
    LIST_INSERT_HEAD(&catalog->owners, owner, link);
    return owner;
}

static struct image *find_named(const struct owner *owner, const char *name, bool digest_will_do)
{
    struct image *image;

    TAILQ_FOREACH(image, &owner->images, link)
        if (strcmp(image->name, name) == 0 || (digest_will_do && strcmp(image->digest, name) == 0))
            break;
    return image;
}

/* 0 for the key itself, then each lender's place in its grant; SIZE_MAX for a stranger. */
static size_t rank(const struct catalog *catalog, const char *key_id, const struct owner *owner)
{
    const struct client_key *key = config_find_key(catalog->config, key_id);
    const struct client_key *other = config_find_key(catalog->config, owner->key_id);

    if (!key || !other)
        return SIZE_MAX;
    if (key == other)
        return 0;
    for (size_t i = 0; i < key->grant.lender_count; i++)
        if (strcmp(key->grant.lenders[i], other->name) == 0)
            return i + 1;
    return SIZE_MAX;
}

bool catalog_may_use(const struct catalog *catalog, const char *key_id, const struct image *image)
{
    return rank(catalog, key_id, image->owner) < SIZE_MAX;
}

struct image *catalog_find(struct catalog *catalog, const char *key_id, const char *name, struct error *error)
{
    const struct owner *owner;
    struct image *best = NULL;
    size_t best_rank = SIZE_MAX;

    LIST_FOREACH(owner, &catalog->owners, link) {
        size_t place = rank(catalog, key_id, owner);
        struct image *image = place < best_rank ? find_named(owner, name, true) : NULL;
        if (image) {
            best = image;
            best_rank = place;
        }
    }
    if (!best)
        error_set(error, REASON_UNKNOWN_IMAGE,
                  "this key has no image \"%s\", and none is shared with it; `sallyport image list` shows what there "
                  "is, and `image import` or `image pull` adds one",
                  name);
    return best;
}

static size_t count_names(const struct owner *owner, const char *digest)
{
    const struct image *image;
    size_t count = 0;

    TAILQ_FOREACH(image, &owner->images, link)
        count += strcmp(image->digest, digest) == 0;
    return count;
}

struct image *catalog_find_own(struct catalog *catalog, const char *key_id, const char *name, struct error *error)
{
    struct image *image = catalog_find(catalog, key_id, name, error);

    if (image && strcmp(image->owner->key_id, key_id) != 0)
        error_set(error, REASON_FORBIDDEN, "the image \"%s\" is only shared with this key; its owner can remove it",
                  name);
    else if (image && count_names(image->owner, name) > 1)
        error_invalid(error, "name: several images have that digest, such as \"%s\"; remove each by its name",
                      image->name);
    else
        return image;
    return NULL;
}

static uint64_t limit_of(const struct catalog *catalog, const struct owner *owner)
{
    const struct client_key *key = config_find_key(catalog->config, owner->key_id);

    return key ? key->grant.storage_bytes : 0;
}

uint64_t catalog_room(const struct catalog *catalog, const struct owner *owner)
{
    uint64_t limit = limit_of(catalog, owner);

    return limit - MIN(limit, owner->used_bytes);
}

int catalog_refuse_quota(const struct catalog *catalog, const struct owner *owner, const char *what,
                         struct error *error)
{
    return error_set(error, REASON_QUOTA_EXCEEDED,
                     "%s; this key's images and disks take %" PRIu64 " of its %" PRIu64 " bytes. Remove an image or "
                     "close a session, or the operator can raise \"storage_bytes\" in the key's grant",
                     what, owner->used_bytes, limit_of(catalog, owner));
}

/* What would be freed with it. */
static uint64_t own_bytes(const struct image *image)
{
    uint64_t bytes = 0;

    for (uint32_t i = 0; image && image->references == 1 && i < image->layer_count; i++)
        bytes += image->layers[i]->references == 1 ? image->layers[i]->bytes : 0;
    return bytes;
}

static int check_room(const struct catalog *catalog, const struct image *image, const struct image *replaced,
                      struct error *error)
{
    const struct owner *owner = image->owner;
    const struct image *other;
    size_t count = 1, env_bytes = image_env_bytes(image);

    TAILQ_FOREACH(other, &owner->images, link) {
        count += other != replaced;
        env_bytes += other != replaced ? image_env_bytes(other) : 0;
    }
    if (count > KEY_MAX_IMAGES || env_bytes > KEY_MAX_ENV_BYTES)
        return error_set(error, REASON_QUOTA_EXCEEDED,
                         "a key may have %d images, with %llu MiB of ENV among them; remove some", KEY_MAX_IMAGES,
                         KEY_MAX_ENV_BYTES / MIB);
    if (owner->used_bytes - own_bytes(replaced) > limit_of(catalog, owner))
        return catalog_refuse_quota(catalog, owner, "the image does not fit, and is counted here", error);
    return 0;
}

static void take_name(struct image *image)
{
    TAILQ_REMOVE(&image->owner->images, image, link);
    image_release(image);
}

int catalog_add(struct catalog *catalog, struct image *image, struct error *error)
{
    struct image *replaced = find_named(image->owner, image->name, false);
    auto_json struct json_object *record = image_to_record(image);

    if (replaced && image->is_copy && replaced->made_us > image->made_us)
        return error_set(error, REASON_IMAGE_FAILED, "this host has a newer image of that name than the copy");
    if (check_room(catalog, image, replaced, error) < 0)
        return -1;
    if (record_write(catalog->store.parts[PART_IMAGES], name_record(image).text, record) < 0)
        return error_set(error, REASON_IMAGE_FAILED, "cannot record the image: %s", strerror(errno));
    image->references++;
    TAILQ_INSERT_TAIL(&image->owner->images, image, link);
    if (replaced)
        take_name(replaced);
    catalog->changes++;
    return 0;
}

int catalog_remove(struct catalog *catalog, struct image *image, struct error *error)
{
    if (record_remove(catalog->store.parts[PART_IMAGES], name_record(image).text) < 0)
        return error_set(error, REASON_IMAGE_FAILED, "cannot remove the image's record: %s", strerror(errno));
    take_name(image);
    catalog->changes++;
    return 0;
}

struct json_object *catalog_describe(const struct catalog *catalog, const char *key_id, const struct image *image)
{
    const struct client_key *key = config_find_key(catalog->config, image->owner->key_id);
    struct json_object *description =
        image_describe(image, key ? key->name : "", strcmp(image->owner->key_id, key_id) != 0);

    if (*catalog->config->settings.fleet)
        put_integer(description, "made_us", image->made_us);
    return description;
}

static void list_owner(const struct catalog *catalog, const char *key_id, const struct owner *owner,
                       struct json_object *list)
{
    const struct image *image;

    TAILQ_FOREACH(image, &owner->images, link)
        json_object_array_add(list, catalog_describe(catalog, key_id, image));
}

static int by_name(const void *left, const void *right)
{
    struct json_object *one = *(struct json_object *const *)left, *other = *(struct json_object *const *)right;

    return strcmp(get_string(one, "name"), get_string(other, "name"))
               ?: strcmp(get_string(one, "key_name"), get_string(other, "key_name"));
}

struct json_object *catalog_list(struct catalog *catalog, const char *key_id)
{
    const struct owner *own = catalog_owner(catalog, key_id), *owner;
    struct json_object *answer = must(json_object_new_object());
    struct json_object *list = put_array(answer, "images"), *storage = put_object(answer, "storage");

    LIST_FOREACH(owner, &catalog->owners, link)
        if (rank(catalog, key_id, owner) < SIZE_MAX)
            list_owner(catalog, key_id, owner, list);
    json_object_array_sort(list, by_name);
    put_integer(storage, "used_bytes", (int64_t)own->used_bytes);
    put_integer(storage, "limit_bytes", (int64_t)limit_of(catalog, own));
    return answer;
}

static struct image *read_image(struct catalog *catalog, struct json_object *record, struct error *error)
{
    const char *key_id = get_string(record, "key");

    if (key_id && sha256_hex_is_valid(key_id))
        return image_from_record(catalog_owner(catalog, key_id), record, error);
    error_invalid(error, "the image's key is not valid");
    return NULL;
}

struct image *catalog_restore(struct catalog *catalog, struct json_object *record, struct error *error)
{
    struct image *image = read_image(catalog, record, error);
    struct image *named = image ? find_named(image->owner, image->name, false) : NULL;

    if (!named || strcmp(named->digest, image->digest) != 0)
        return image;
    image_release(image);
    named->references++;
    return named;
}

static int take_record(void *catalog, struct json_object *record, struct error *error)
{
    struct image *image = read_image(catalog, record, error);

    if (!image)
        return -1;
    TAILQ_INSERT_TAIL(&image->owner->images, image, link);
    return 0;
}

bool catalog_load(struct catalog *catalog)
{
    return records_read(catalog->store.parts[PART_IMAGES], store_part_names[PART_IMAGES], take_record, catalog);
}

void catalog_clear(struct catalog *catalog)
{
    for (struct owner *owner = LIST_FIRST(&catalog->owners), *next; owner; owner = next) {
        next = LIST_NEXT(owner, link);
        for (struct image *image = TAILQ_FIRST(&owner->images), *after; image; image = after) {
            after = TAILQ_NEXT(image, link);
            image_release(image);
        }
        free(owner);
    }
    store_clear(&catalog->store);
}
