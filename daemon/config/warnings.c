#include "daemon/config/warnings.h"

#include "daemon/config/grant.h"
#include "proto/base/locations.h"
#include "proto/base/text.h"

#include <dirent.h>
#include <stdio.h>

/* A guess compares a file's name with every key's, and the daemon waits meanwhile. */
#define GUESS_MAX_COMPARISONS 50000

struct survey {
    const char *folder;
    const char **names; /* of the keys: sorted, and ended by NULL */
    size_t name_count, comparisons;
};

/* Returns -1, with the likely intent, if the file is not used. */
typedef int file_check(struct survey *survey, const char *file, struct error *hint);

static void add(struct config *config, const struct error *warning)
{
    size_t size = strlen(warning->message) + 1;

    config->warnings = must(realloc(config->warnings, config->warnings_size + size));
    memcpy(config->warnings + config->warnings_size, warning->message, size);
    config->warnings_size += size;
}

static bool ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

void warn_of_bare_durations(struct config *config, const char *path, const char *where, struct json_object *object)
{
    struct error warning;

    if (!object)
        return;
    json_object_object_foreach(object, name, value) {
        const char *unit = ends_with(name, "_ms") ? "ms" : ends_with(name, "_s") ? "s" : NULL;
        const char *text = unit && json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
        if (!text || text[strspn(text, "0123456789. \t")] != '\0')
            continue;
        error_invalid(&warning, "%s: %s%s: \"%.40s\" has no unit, so it is %.40s %s; write the unit, as in \"2s\"",
                      path, where, name, text, text, unit);
        add(config, &warning);
    }
}

void warn_of_expiry(struct config *config, const char *path, const struct grant *grant)
{
    struct error warning;

    if (grant_check_expiry(grant, &warning) == 0)
        return;
    error_prefix(&warning, "%s", path);
    add(config, &warning);
}

void warn_of_secrets(struct config *config, const char *folder)
{
    struct error warning;

    for (const struct client_key *key = config->keys; key < config->keys + config->key_count; key++) {
        for (size_t i = 0; i < key->grant.secret_count; i++) {
            const char *name = key->grant.secrets[i].name, *problem = secrets_find(&config->secrets, name)->problem;
            if (!problem)
                continue;
            error_invalid(&warning, "the key %s cannot use its secret, since %s/secrets/%s %s", key->name, folder, name,
                          problem);
            add(config, &warning);
        }
    }
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool is_key(const struct survey *survey, const char *name)
{
    return bsearch(&name, survey->names, survey->name_count, sizeof *survey->names, compare_names) != NULL;
}

static const char *nearest_key(struct survey *survey, const char *name)
{
    if (is_key(survey, name))
        return name;
    survey->comparisons += survey->name_count;
    return survey->comparisons > GUESS_MAX_COMPARISONS ? NULL : text_nearest(name, survey->names);
}

/* "a" for a.JSON, a.pub.json and a.json.txt. A key's own name may hold dots. */
static char *stem_of(const char *file)
{
    static const char *const suffixes[] = { ".json", ".pub", ".pem" };
    const char *end = NULL;

    for (size_t i = 0; i < COUNT(suffixes); i++) {
        const char *found = strcasestr(file, suffixes[i]);
        end = found && (!end || found < end) ? found : end;
    }
    end = end ? end : strrchr(file, '.');
    return must(strndup(file, end ? (size_t)(end - file) : strlen(file)));
}

static int check_in_keys(struct survey *survey, const char *file, struct error *hint)
{
    auto_free char *name = must(strndup(file, strlen(file) - (ends_with(file, ".json") ? strlen(".json") : 0)));
    auto_free char *stem = stem_of(file);

    if (file[0] == '.')
        return error_invalid(hint, "hidden files are passed over");
    if (ends_with(file, ".pub") || (ends_with(file, ".json") && is_key(survey, name)))
        return 0;
    if (ends_with(file, "~") || ends_with(file, ".bak"))
        return error_invalid(hint, "it looks like a backup");
    if (ends_with(file, ".key"))
        return error_invalid(hint, "a private key belongs with its client, and only %s.pub here", stem);
    if (strcasecmp(file, "sallyportd.json") == 0)
        return error_invalid(hint, "the settings belong in %s/sallyportd.json", survey->folder);
    if (!strcasestr(file, ".json") && (strcasestr(file, ".pub") || strcasestr(file, ".pem")))
        return error_invalid(hint, "if it is a public key to enrol, name it %s.pub", stem);
    const char *key = nearest_key(survey, stem);
    if (key)
        return error_invalid(hint, "if it is the grant of %s.pub, name it %s.json", key, key);
    if (strcasestr(file, ".json"))
        return error_invalid(hint, "it looks like a grant, but there is no key %s.pub", stem);
    return error_invalid(hint, "a key is NAME.pub, and its grant NAME.json");
}

static int check_at_top(struct survey *survey, const char *file, struct error *hint)
{
    static const char *const settings[] = { "sallyportd", "settings", "config", NULL };
    auto_free char *own_key = path_join(survey->folder, "client.key");
    auto_free char *stem = stem_of(file);

    if (strcmp(file, "sallyportd.json") == 0 || strcmp(file, "keys") == 0 || strcmp(file, "secrets") == 0)
        return 0;
    /* A user's daemon shares its folder with that user's signing key. */
    if ((strcmp(file, "client.key") == 0 || strcmp(file, "client.pub") == 0) && access(own_key, F_OK) == 0)
        return 0;
    if (ends_with(file, "~") || ends_with(file, ".bak"))
        return error_invalid(hint, "it looks like a backup");
    if (strcasestr(file, ".json") && is_key(survey, stem))
        return error_invalid(hint, "if it is the grant of %s.pub, move it to keys/%s.json", stem, stem);
    if (!strcasestr(file, ".json") && (strcasestr(file, ".pub") || strcasestr(file, ".pem")))
        return error_invalid(hint, "if it is a public key to enrol, move it to keys/%s.pub", stem);
    if (text_nearest(stem, settings))
        return error_invalid(hint, "if it holds the settings, name it sallyportd.json");
    return error_invalid(hint, "only sallyportd.json, keys/NAME.pub, keys/NAME.json and secrets/NAME are read");
}

static int check_in_secrets(UNUSED struct survey *survey, const char *file, struct error *hint)
{
    return secret_name_is_valid(file)
               ? 0
               : error_invalid(hint, "a secret's file has the name of its variable: " SECRET_NAME_RULE);
}

/* Kubernetes keeps a mounted folder's real files under names that begin with two dots. */
static int is_listed(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strncmp(entry->d_name, "..", 2) != 0;
}

static void check_folder(struct config *config, struct survey *survey, const char *folder, file_check *check)
{
    auto_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_listed, alphasort);
    struct error warning;

    if (count < 0) {
        error_invalid(&warning, "%s cannot be searched for unused files: %s", folder, strerror(errno));
        add(config, &warning);
    }
    for (int i = 0; i < count; i++) {
        if (check(survey, entries[i]->d_name, &warning) < 0) {
            error_prefix(&warning, "%s/%s is not used", folder, entries[i]->d_name);
            add(config, &warning);
        }
        free(entries[i]);
    }
}

void warn_of_unused_files(struct config *config, const char *folder)
{
    auto_free const char **names = must(calloc(config->key_count + 1, sizeof *names));
    auto_free char *keys_folder = path_join(folder, "keys"), *secrets_folder = path_join(folder, "secrets");
    struct survey survey = { folder, names, config->key_count };

    for (size_t i = 0; i < config->key_count; i++)
        names[i] = config->keys[i].name;
    qsort(names, config->key_count, sizeof *names, compare_names);
    check_folder(config, &survey, folder, check_at_top);
    check_folder(config, &survey, keys_folder, check_in_keys);
    if (access(secrets_folder, F_OK) == 0)
        check_folder(config, &survey, secrets_folder, check_in_secrets);
}
