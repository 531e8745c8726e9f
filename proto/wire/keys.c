/* Making, naming, loading and saving keys. */
#include "proto/wire/keys.h"

#include "proto/base/text.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>

/* Everything that uses libsodium links this file, so no program can forget. */
__attribute__((constructor)) static void start_sodium(void)
{
    if (sodium_init() < 0)
        abort();
}

void private_key_from_seed(const uint8_t seed[32], struct private_key *key)
{
    crypto_sign_seed_keypair(key->public.raw, key->secret, seed);
    sha256_hex(key->public.raw, sizeof(key->public.raw), key->public.id);
}

void private_key_generate(struct private_key *key)
{
    uint8_t seed[crypto_sign_SEEDBYTES];
    randombytes_buf(seed, sizeof(seed));
    private_key_from_seed(seed, key);
    sodium_memzero(seed, sizeof(seed));
}

static int finish_loading(int status, const char *path, struct bytes *text, struct error *error)
{
    sodium_memzero(text->data, text->size);
    free(text->data);
    return status < 0 ? error_prefix(error, "%s", file_label(path)) : 0;
}

int public_key_load(const char *path, struct public_key *out, struct error *error)
{
    struct bytes text;
    if (text_read_file(path, KEY_FILE_MAX_BYTES, &text, error) < 0)
        return -1;
    return finish_loading(public_key_parse((const char *)text.data, text.size, out, error), path, &text, error);
}

int private_key_load(const char *path, struct private_key *out, struct error *error)
{
    struct bytes text;
    if (text_read_file(path, KEY_FILE_MAX_BYTES, &text, error) < 0)
        return -1;
    return finish_loading(private_key_parse((const char *)text.data, text.size, out, error), path, &text, error);
}

static int write_new_file(const char *path, mode_t mode, const char *text, struct error *error)
{
    auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0 && errno == EEXIST)
        return error_invalid(error, "%s: already exists, and a key is never overwritten; choose another name", path);
    if (fd >= 0 && write_all(fd, text, strlen(text)) == 0 && fsync(fd) == 0)
        return 0;
    error_invalid(error, "%s: cannot be written: %s", path, strerror(errno));
    if (fd >= 0)
        unlink(path);
    return -1;
}

static int sync_folder_of(const char *path, struct error *error)
{
    auto_free char *copy = must(strdup(path));
    const char *folder = dirname(copy);
    auto_fd int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* A folder may be writable yet unreadable, and some filesystems cannot sync one; neither loses the key. */
    if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
        return error_invalid(error, "%s: cannot be synced: %s", folder, strerror(errno));
    return 0;
}

int key_pair_save(const struct private_key *key, const char *stem, struct error *error)
{
    char private_path[PATH_MAX], public_path[PATH_MAX], pem[KEY_PEM_BYTES];

    if (strlen(stem) + sizeof(".key") > PATH_MAX)
        return error_invalid(error, "%.80s...: the name is too long", stem);
    (void)snprintf(private_path, sizeof(private_path), "%s.key", stem);
    (void)snprintf(public_path, sizeof(public_path), "%s.pub", stem);

    private_key_to_pem(key, pem);
    int status = write_new_file(private_path, 0600, pem, error);
    sodium_memzero(pem, sizeof(pem));
    if (status < 0)
        return -1;

    public_key_to_pem(&key->public, pem);
    if (write_new_file(public_path, 0644, pem, error) == 0) {
        if (sync_folder_of(public_path, error) == 0)
            return 0;
        unlink(public_path);
    }
    unlink(private_path);
    return -1;
}
