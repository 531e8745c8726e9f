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
    free(grant->lenders);
    free(grant->secrets);
    free(grant->path_rules.data);
    *grant = (struct grant){ 0 };
}

static bool folders_equal(const struct granted_folder *one, const struct granted_folder *other, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(one[i].written, other[i].written) != 0 || strcmp(one[i].real, other[i].real) != 0)
            return false;
    return true;
}

static bool ports_equal(const struct port_list *one, const struct port_list *other)
{
    return one->count == other->count && memcmp(one->ports, other->ports, one->count * sizeof *one->ports) == 0;
}

static bool bytes_equal(const void *one, size_t size, const void *other, size_t other_size)
{
    return size == other_size && (size == 0 || memcmp(one, other, size) == 0);
}

bool grant_equals(const struct grant *one, const struct grant *other)
{
    if (one->read_count != other->read_count || one->write_count != other->write_count ||
        one->host_count != other->host_count || one->lender_count != other->lender_count ||
        !bytes_equal(one->secrets, one->secret_count * sizeof *one->secrets, other->secrets,
                     other->secret_count * sizeof *other->secrets) ||
        !bytes_equal(one->path_rules.data, one->path_rules.size, other->path_rules.data, other->path_rules.size))
        return false;
    for (size_t i = 0; i < one->host_count; i++)
        if (!destination_equals(&one->hosts[i], &other->hosts[i]))
            return false;
    for (size_t i = 0; i < one->lender_count; i++)
        if (strcmp(one->lenders[i], other->lenders[i]) != 0)
            return false;
    return memcmp(&one->ceilings, &other->ceilings, sizeof one->ceilings) == 0 &&
           folders_equal(one->read, other->read, one->read_count) &&
           folders_equal(one->write, other->write, one->write_count) && ports_equal(&one->connect, &other->connect) &&
           ports_equal(&one->bind, &other->bind) && one->debug_syscalls == other->debug_syscalls &&
           one->write_root_owned == other->write_root_owned && one->max_running == other->max_running &&
           one->max_sessions == other->max_sessions && one->max_cpus == other->max_cpus &&
           one->session_life_ms == other->session_life_ms && one->storage_bytes == other->storage_bytes &&
           one->expires_at == other->expires_at;
}

const struct secret_hosts *grant_find_secret(const struct grant *grant, const char *name)
{
    for (size_t i = 0; i < grant->secret_count; i++)
        if (strcmp(grant->secrets[i].name, name) == 0)
            return &grant->secrets[i].hosts;
    return NULL;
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
    free(config->warnings);
    secrets_clear(&config->secrets);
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

void config_keep_keys(struct config *config, const bool *kept)
{
    size_t count = 0;

    for (size_t i = 0; i < config->key_count; i++) {
        if (kept[i])
            config->keys[count++] = config->keys[i];
        else
            grant_clear(&config->keys[i].grant);
    }
    config->key_count = count;
}

static int compare_id_to_key(const void *id, const void *key)
{
    return strcmp(id, ((const struct client_key *)key)->public.id);
}

const struct client_key *config_find_key(const struct config *config, const char *key_id)
{
    return bsearch(key_id, config->keys, config->key_count, sizeof(*config->keys), compare_id_to_key);
}

const char *config_next_warning(const struct config *config, const char *previous)
{
    size_t offset = previous ? (size_t)(previous - config->warnings) + strlen(previous) + 1 : 0;

    return offset < config->warnings_size ? config->warnings + offset : NULL;
}
