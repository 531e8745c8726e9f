#include "proto/digest.h"

void digest_add(struct digest *digest, const void *data, size_t size)
{
    if (digest->size == 0)
        crypto_hash_sha256_init(&digest->state);
    crypto_hash_sha256_update(&digest->state, data, size);
    digest->size += size;
}

void digest_hex(const struct digest *digest, char out[SHA256_HEX_BYTES])
{
    struct digest last = *digest;
    uint8_t raw[crypto_hash_sha256_BYTES];

    digest_add(&last, "", 0);
    crypto_hash_sha256_final(&last.state, raw);
    sodium_bin2hex(out, SHA256_HEX_BYTES, raw, sizeof raw);
}
