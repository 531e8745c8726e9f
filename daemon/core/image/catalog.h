/* Every key's images by name, who may use them, and how much room a key has left. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/core/image/image.h"

struct catalog {
    const struct config *config;
    struct store store;
    LIST_HEAD(, owner) owners;
    uint64_t changes; /* how often a name has been given or taken */
    bool is_exporting_copy;
};

/* The store is already set up. Returns whether every record could be used. */
bool catalog_load(struct catalog *catalog);
/* Once no lease is left. */
void catalog_clear(struct catalog *catalog);

struct owner *catalog_owner(struct catalog *catalog, const char *key_id);

/* From image_to_record, for a lease. It is the catalog's own if that still has it. Adds a reference. */
struct image *catalog_restore(struct catalog *catalog, struct json_object *record, struct error *error);

/* By name or digest: the key's own, and then its lenders' in the grant's order. */
struct image *catalog_find(struct catalog *catalog, const char *key_id, const char *name, struct error *error);
/* The same, but refuses one that is only lent, and a digest that several have. */
struct image *catalog_find_own(struct catalog *catalog, const char *key_id, const char *name, struct error *error);

bool catalog_may_use(const struct catalog *catalog, const char *key_id, const struct image *image);

/* How much more the key may store. */
uint64_t catalog_room(const struct catalog *catalog, const struct owner *owner);
/* Returns -1. `what` does not fit. */
int catalog_refuse_quota(const struct catalog *catalog, const struct owner *owner, const char *what,
                         struct error *error);

/* Records the image, in place of any other of that name, if the key has room for it. Adds a reference. */
int catalog_add(struct catalog *catalog, struct image *image, struct error *error);
int catalog_remove(struct catalog *catalog, struct image *image, struct error *error);

struct json_object *catalog_describe(const struct catalog *catalog, const char *key_id, const struct image *image);
/* The answer to `images`. */
struct json_object *catalog_list(struct catalog *catalog, const char *key_id);
