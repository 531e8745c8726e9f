#include "proto/base/base64.h"

#include <endian.h>
#include <nettle/base64.h>

/* A decoding entry holds its share of three output bytes in the high 24 bits, and these marks below them. */
enum { ONLY_STANDARD = 1, ONLY_URL_SAFE = 2, INVALID = ONLY_STANDARD | ONLY_URL_SAFE };

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static uint32_t bits_of[4][256];

__attribute__((constructor)) static void build_tables(void)
{
    for (unsigned place = 0; place < 4; place++) {
        uint32_t *bits = bits_of[place];
        for (size_t i = 0; i < 256; i++)
            bits[i] = INVALID;
        for (uint32_t value = 0; value < 64; value++)
            bits[(uint8_t)alphabet[value]] = value << (26 - 6 * place);
        bits['-'] = bits['+'] | ONLY_URL_SAFE;
        bits['_'] = bits['/'] | ONLY_URL_SAFE;
        bits['+'] |= ONLY_STANDARD;
        bits['/'] |= ONLY_STANDARD;
    }
}

void base64_encode(char *out, const void *data, size_t size)
{
    base64_encode_raw(out, size, data);
}

/* Stored directly, because a fortified memcpy would cost a call for every three bytes. */
typedef uint32_t unaligned_word __attribute__((aligned(1), may_alias));

/* Writes four bytes, of which three count. */
static inline uint32_t decode_group(const uint8_t *in, uint8_t *out)
{
    uint32_t word = bits_of[0][in[0]] | bits_of[1][in[1]] | bits_of[2][in[2]] | bits_of[3][in[3]];
    *(unaligned_word *)out = htobe32(word);
    return word;
}

int base64_decode(const char *text, size_t size, struct bytes *out)
{
    if (size > 0 && size % 4 == 0 && text[size - 1] == '=')
        size -= text[size - 2] == '=' ? 2 : 1;
    size_t groups = size / 4, rest = size % 4;
    if (rest == 1)
        return -1;

    const uint8_t *in = (const uint8_t *)text;
    uint8_t *data = must(malloc(groups * 3 + 4));
    uint32_t marks = 0;
    for (size_t i = 0; i < groups; i++)
        marks |= decode_group(in + i * 4, data + i * 3);

    uint8_t last[4] = { 'A', 'A', 'A', 'A' };
    if (rest > 0)
        memcpy(last, in + groups * 4, rest);
    marks |= decode_group(last, data + groups * 3);

    /* The byte after the data holds any stray bits; if there are none, it is the promised NUL. */
    size_t decoded = groups * 3 + (rest > 0 ? rest - 1 : 0);
    if ((marks & INVALID) == INVALID || data[decoded] != 0) {
        free(data);
        return -1;
    }
    *out = (struct bytes){ data, decoded };
    return 0;
}
