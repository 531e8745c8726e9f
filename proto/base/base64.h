/*
 * Base64 for bulk data, which every streamed byte passes through twice. Nettle encodes. The decoder is our own, because
 * with Nettle's a stream takes 2.6 times the processor time, and libsodium's is slower still.
 */
#pragma once

#include "proto/base/util.h"

#define BASE64_BYTES(size) (((size) + 2) / 3 * 4)

/* Writes BASE64_BYTES(size) characters of the standard alphabet, padded, and no NUL. */
void base64_encode(char *out, const void *data, size_t size);

/*
 * Takes either alphabet, padded or not; refuses a mixture of the two, and stray bits. The caller frees out->data, which
 * ends in an extra NUL.
 */
int base64_decode(const char *text, size_t size, struct bytes *out);
