#include "daemon/config/snapshot.h"

#include "proto/base/text.h"

#include <stdio.h>

/* A snapshot is each struct as it lies in memory, followed by whatever its pointers lead to. Each part has its size. */
static void put_part(FILE *out, const void *data, size_t size)
{
    if (fwrite(&size, sizeof size, 1, out) != 1 || (size > 0 && fwrite(data, size, 1, out) != 1))
        abort();
}

static void put_text(FILE *out, const char *text)
{
    put_part(out, text, text ? strlen(text) + 1 : 0);
}

static void put_folders(FILE *out, const struct granted_folder *folders, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_text(out, folders[i].written);
        put_text(out, folders[i].real);
    }
}

int snapshot_write(int file, const struct config *config)
{
    auto_free char *data = NULL;
    size_t size;

    FILE *out = must(open_memstream(&data, &size));
    put_part(out, config, sizeof *config);
    put_text(out, config->settings.audience);
    put_part(out, config->warnings, config->warnings_size);
    put_part(out, config->keys, config->key_count * sizeof *config->keys);
    for (size_t i = 0; i < config->key_count; i++) {
        const struct grant *grant = &config->keys[i].grant;
        put_folders(out, grant->read, grant->read_count);
        put_folders(out, grant->write, grant->write_count);
        put_part(out, grant->hosts, grant->host_count * sizeof *grant->hosts);
        put_part(out, grant->lenders, grant->lender_count * sizeof *grant->lenders);
        put_part(out, grant->secrets, grant->secret_count * sizeof *grant->secrets);
        put_part(out, grant->path_rules.data, grant->path_rules.size);
    }
    return fclose(out) != 0 || lseek(file, 0, SEEK_SET) < 0 ? -1 : write_all(file, data, size);
}

struct reader {
    int file;
    off_t offset;
};

static void take(struct reader *in, void *data, size_t size)
{
    if (pread(in->file, data, size, in->offset) != (ssize_t)size)
        abort();
    in->offset += (off_t)size;
}

/* An empty part is one zero byte. */
static void *take_part(struct reader *in)
{
    size_t size;

    take(in, &size, sizeof size);
    void *data = must(calloc(1, size + 1));
    take(in, data, size);
    return data;
}

static struct granted_folder *take_folders(struct reader *in, size_t count)
{
    struct granted_folder *folders = must(calloc(count + 1, sizeof *folders));

    for (size_t i = 0; i < count; i++) {
        folders[i].written = take_part(in);
        folders[i].real = take_part(in);
    }
    return folders;
}

struct config *snapshot_read(int file)
{
    struct reader in = { file, 0 };
    struct config *config = take_part(&in);
    auto_free char *audience = take_part(&in);

    config->settings.audience = *audience ? must(strdup(audience)) : NULL;
    config->secrets = (struct secrets){ 0 }; /* the values stay with the monitor */
    config->warnings = take_part(&in);
    config->keys = take_part(&in);
    for (size_t i = 0; i < config->key_count; i++) {
        struct grant *grant = &config->keys[i].grant;
        grant->read = take_folders(&in, grant->read_count);
        grant->write = take_folders(&in, grant->write_count);
        grant->hosts = take_part(&in);
        grant->lenders = take_part(&in);
        grant->secrets = take_part(&in);
        grant->path_rules.data = take_part(&in);
    }
    return config;
}
