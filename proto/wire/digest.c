#include "proto/wire/digest.h"

#include <nettle/base16.h>
#include <nettle/version.h>

void digest_add(struct digest *digest, const void *data, size_t size)
{
    if (digest->size == 0)
        sha256_init(&digest->state);
    if (size > 0)
        sha256_update(&digest->state, size, data);
    digest->size += size;
}

void digest_hex(const struct digest *digest, char out[SHA256_HEX_BYTES])
{
    struct digest last = *digest;
    uint8_t raw[SHA256_DIGEST_SIZE];

    digest_add(&last, "", 0);
#if NETTLE_VERSION_MAJOR < 4
    sha256_digest(&last.state, sizeof raw, raw);
#else
    sha256_digest(&last.state, raw);
#endif
    base16_encode_update(out, sizeof raw, raw);
    out[SHA256_HEX_BYTES - 1] = '\0';
}

void sha256_hex(const void *data, size_t size, char out[SHA256_HEX_BYTES])
{
    struct digest digest = { 0 };

    digest_add(&digest, data, size);
    digest_hex(&digest, out);
}

bool sha256_hex_is_valid(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return digits == SHA256_HEX_BYTES - 1 && text[digits] == '\0';
}
