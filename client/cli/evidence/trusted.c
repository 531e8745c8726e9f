#include "client/cli/evidence/trusted.h"

#include "client/cli/base/fields.h"
#include "proto/base/locations.h"

#include <dirent.h>
#include <stdio.h>

#define MAX_KEYS 10000
#define ENDING ".pub"

static int add(struct trusted *trusted, const char *path, const char *name, size_t length, struct error *error)
{
    trusted->keys = must(reallocarray(trusted->keys, trusted->count + 1, sizeof *trusted->keys));
    struct trusted_key *added = &trusted->keys[trusted->count++];
    (void)snprintf(added->name, sizeof added->name, "%.*s", (int)length, name);
    return public_key_load(path, &added->key, error);
}

int trusted_load(const char *path, struct trusted *out, struct error *error)
{
    DIR *folder = opendir(path);
    int status = 0;

    *out = (struct trusted){ .is_folder = folder != NULL };
    if (!folder)
        return add(out, path, "", 0, error);
    for (const struct dirent *entry; status == 0 && out->count <= MAX_KEYS && (entry = readdir(folder));) {
        const char *ending = strrchr(entry->d_name, '.');
        if (*entry->d_name == '.' || !ending || strcmp(ending, ENDING) != 0)
            continue;
        auto_free char *file = path_join(path, entry->d_name);
        status = add(out, file, entry->d_name, (size_t)(ending - entry->d_name), error);
    }
    closedir(folder);
    if (status == 0 && (out->count == 0 || out->count > MAX_KEYS))
        return error_invalid(error, "%s must hold 1 to %d keys, each a host's receipt.pub saved as NAME" ENDING, path,
                             MAX_KEYS);
    return status;
}

void trusted_clear(struct trusted *trusted)
{
    free(trusted->keys);
    *trusted = (struct trusted){ 0 };
}

static const struct trusted_key *find_signer(const struct trusted *trusted, struct json_object *signatures)
{
    for (size_t i = 0; i < list_length(signatures); i++)
        for (size_t k = 0; k < trusted->count; k++)
            if (has_text(json_object_array_get_idx(signatures, i), "keyid", trusted->keys[k].key.id))
                return &trusted->keys[k];
    return NULL;
}

int trusted_open(struct trusted *trusted, struct statement *out, struct json_object *receipt, struct error *error)
{
    struct json_object *signatures = get_field(receipt, "signatures");

    if (!trusted->signer)
        trusted->signer = find_signer(trusted, signatures);
    if (!trusted->signer && trusted->is_folder && list_length(signatures) > 0)
        return error_invalid(error, "the receipt names the key %.80s, which is none of the %zu trusted hosts' keys",
                             text_or(json_object_array_get_idx(signatures, 0), "keyid", "(unnamed)"), trusted->count);
    return statement_open(out, receipt, &(trusted->signer ?: trusted->keys)->key, error);
}
