#include "daemon/config/load.h"

#include "daemon/config/folders.h"
#include "daemon/config/parse.h"
#include "daemon/config/warnings.h"
#include "proto/base/locations.h"
#include "proto/base/text.h"
#include "proto/base/utf8.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#define CONFIG_FILE_MAX_BYTES MIB
#define CONFIG_MAX_KEYS 10000
#define PUBLIC_SUFFIX ".pub"

/* *out is NULL if there is no such file. A dangling link is an error: defaults in its place could allow more. */
static int read_optional_json(const char *path, struct json_object **out, struct error *error)
{
    struct stat status;
    struct bytes text;

    *out = NULL;
    if (lstat(path, &status) < 0 && errno == ENOENT)
        return 0;
    if (text_read_regular_file(path, CONFIG_FILE_MAX_BYTES, &text, error) < 0)
        return -1;
    auto_free uint8_t *data = text.data;
    return json_parse_object(data, text.size, out, error) < 0 ? error_prefix(error, "%s", path) : 0;
}

static int load_settings(const char *folder, struct config *config, struct error *error)
{
    auto_free char *path = path_join(folder, "sallyportd.json");
    auto_json struct json_object *object = NULL;

    if (read_optional_json(path, &object, error) < 0)
        return -1;
    if (settings_from_json(object, &config->settings, error) < 0)
        return error_prefix(error, "%s", path);
    warn_of_bare_durations(config, path, "", object);
    return 0;
}

static int load_grant(const char *keys_folder, struct config *config, struct client_key *key, struct error *error)
{
    char file[sizeof(key->name) + sizeof(".json")];
    (void)snprintf(file, sizeof(file), "%s.json", key->name);
    auto_free char *path = path_join(keys_folder, file);
    auto_json struct json_object *object = NULL;

    if (read_optional_json(path, &object, error) < 0)
        return -1;
    if (grant_from_json(object, &key->grant, error) < 0)
        return error_prefix(error, "%s", path);
    warn_of_bare_durations(config, path, "limits.", get_field(object, "limits"));
    warn_of_expiry(config, path, &key->grant);
    return 0;
}

static int read_public_key(const char *path, struct public_key *out, struct error *error)
{
    struct bytes text;

    if (text_read_regular_file(path, KEY_FILE_MAX_BYTES, &text, error) < 0)
        return -1;
    auto_free char *pem = (char *)text.data;
    return public_key_parse(pem, text.size, out, error) < 0 ? error_prefix(error, "%s", path) : 0;
}

static int load_key(const char *keys_folder, const char *file, struct config *config, struct error *error)
{
    struct client_key *out = &config->keys[config->key_count++];
    auto_free char *path = path_join(keys_folder, file);
    size_t length = strlen(file) - strlen(PUBLIC_SUFFIX);

    if (length >= sizeof(out->name) || !utf8_is_printable(file, length))
        return error_invalid(error, "%s: a key's name must be printable and at most %zu bytes; rename the file", path,
                             sizeof(out->name) - 1);
    memcpy(out->name, file, length);
    return read_public_key(path, &out->public, error) < 0 ? -1 : load_grant(keys_folder, config, out, error);
}

/* Passes over dotfiles, editors' backups, private keys and the grants that revoked keys leave behind. */
static int names_public_key(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && suffix && strcmp(suffix, PUBLIC_SUFFIX) == 0;
}

static int load_keys(const char *keys_folder, struct config *config, struct error *error)
{
    auto_free struct dirent **entries = NULL;
    int count = scandir(keys_folder, &entries, names_public_key, alphasort), status = 0;

    if (count < 0 && errno == ENOENT)
        return error_invalid(error,
                             "%s: does not exist; create it with `mkdir -p %s`, then copy into it each client's "
                             "NAME.pub, as made by `sallyport keygen NAME`",
                             keys_folder, keys_folder);
    if (count < 0)
        return error_invalid(error, "%s: cannot be listed: %s", keys_folder, strerror(errno));
    if (count > CONFIG_MAX_KEYS)
        status = error_invalid(error, "%s: holds %d keys, and the most is %d", keys_folder, count, CONFIG_MAX_KEYS);
    else
        config->keys = must(calloc((size_t)count + 1, sizeof(*config->keys)));

    for (int i = 0; i < count; i++) {
        if (status == 0)
            status = load_key(keys_folder, entries[i]->d_name, config, error);
        free(entries[i]);
    }
    return status;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct client_key *)a)->public.id, ((const struct client_key *)b)->public.id);
}

static int sort_keys(const char *keys_folder, struct config *config, struct error *error)
{
    struct client_key *keys = config->keys;

    if (config->key_count > 1)
        qsort(keys, config->key_count, sizeof(*keys), compare_keys);
    for (size_t i = 1; i < config->key_count; i++)
        if (compare_keys(&keys[i - 1], &keys[i]) == 0)
            return error_invalid(error, "%s: %s.pub and %s.pub are the same key; remove one, so that one grant applies",
                                 keys_folder, keys[i - 1].name, keys[i].name);
    return 0;
}

struct config *config_load(const char *folder, struct error *error)
{
    struct config *config = must(calloc(1, sizeof(*config)));
    auto_free char *keys_folder = path_join(folder, "keys");

    if (load_settings(folder, config, error) < 0 || load_keys(keys_folder, config, error) < 0 ||
        sort_keys(keys_folder, config, error) < 0) {
        config_free(config);
        return NULL;
    }
    folders_resolve(config);
    config->secrets = secrets_load(folder);
    warn_of_secrets(config, folder);
    warn_of_unused_files(config, folder);
    return config;
}

/* A file that is there but cannot be read may be half written, and removes nothing. */
static bool own_file_is_gone(const char *keys_folder, const struct client_key *key)
{
    char file[sizeof(key->name) + sizeof(PUBLIC_SUFFIX)];
    (void)snprintf(file, sizeof(file), "%s" PUBLIC_SUFFIX, key->name);
    auto_free char *path = path_join(keys_folder, file);
    struct public_key found;
    struct error ignored;
    struct stat status;

    if (stat(path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return read_public_key(path, &found, &ignored) == 0 && strcmp(found.id, key->public.id) != 0;
}

bool *config_find_kept_keys(const struct config *config, const char *folder)
{
    auto_free char *keys_folder = path_join(folder, "keys");
    bool *present = must(calloc(config->key_count + 1, sizeof(*present)));
    auto_free struct dirent **entries = NULL;
    int count = scandir(keys_folder, &entries, names_public_key, NULL);

    for (int i = 0; i < count; i++) {
        auto_free char *path = path_join(keys_folder, entries[i]->d_name);
        struct public_key found;
        struct error ignored;
        const struct client_key *key =
            read_public_key(path, &found, &ignored) < 0 ? NULL : config_find_key(config, found.id);
        if (key)
            present[key - config->keys] = true;
        free(entries[i]);
    }
    for (size_t i = 0; i < config->key_count; i++)
        present[i] = present[i] || !own_file_is_gone(keys_folder, &config->keys[i]);
    return present;
}
