/* SHA-256 of bytes that come in pieces. */
#pragma once

#include "proto/keys.h"

#include <sodium.h>

/* A zeroed one has taken nothing yet. */
struct digest {
    uint64_t size;
    crypto_hash_sha256_state state;
};

void digest_add(struct digest *digest, const void *data, size_t size);
void digest_hex(const struct digest *digest, char out[SHA256_HEX_BYTES]);
