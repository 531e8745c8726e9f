/* SHA-256 of bytes that come in pieces. Nettle's uses the processor's SHA instructions, and libsodium's does not. */
#pragma once

#include "proto/wire/keys.h"

#include <nettle/sha2.h>

/* A zeroed one has taken nothing yet. */
struct digest {
    uint64_t size;
    struct sha256_ctx state;
};

void digest_add(struct digest *digest, const void *data, size_t size);
void digest_hex(const struct digest *digest, char out[SHA256_HEX_BYTES]);
