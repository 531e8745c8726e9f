#include "daemon/config/config.h"

static void free_folders(struct granted_folder *folders, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(folders[i].written);
        free(folders[i].real);
    }
    free(folders);
}

void grant_clear(struct grant *grant)
{
    free_folders(grant->read, grant->read_count);
    free_folders(grant->write, grant->write_count);
    free(grant->hosts);
    *grant = (struct grant){ 0 };
}

void settings_clear(struct settings *settings)
{
    free(settings->audience);
    settings->audience = NULL;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->key_count; i++)
        grant_clear(&config->keys[i].grant);
    free(config->keys);
    settings_clear(&config->settings);
    free(config);
}

void config_replace(struct config *config, struct config *newer)
{
    struct config older = *config;

    *config = *newer;
    *newer = older;
    config_free(newer);
}

static int compare_id_to_key(const void *id, const void *key)
{
    return strcmp(id, ((const struct client_key *)key)->public.id);
}

const struct client_key *config_find_key(const struct config *config, const char *key_id)
{
    return bsearch(key_id, config->keys, config->key_count, sizeof(*config->keys), compare_id_to_key);
}
