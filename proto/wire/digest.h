/* SHA-256 of bytes that come in pieces. Nettle's uses the processor's SHA instructions, and libsodium's does not. */
#pragma once

#include "proto/base/util.h"

#include <nettle/sha2.h>

#define SHA256_HEX_BYTES 65 /* with the NUL */

/* A zeroed one has taken nothing yet. */
struct digest {
    uint64_t size;
    struct sha256_ctx state;
};

void digest_add(struct digest *digest, const void *data, size_t size);
void digest_hex(const struct digest *digest, char out[SHA256_HEX_BYTES]);

void sha256_hex(const void *data, size_t size, char out[SHA256_HEX_BYTES]);

/* Whether `text` is what sha256_hex writes: 64 lower-case hex digits. */
bool sha256_hex_is_valid(const char *text);
