/* The PEM forms of RFC 8410. An Ed25519 key has one DER layout, so a fixed prefix stands in for an ASN.1 parser. */
#include "proto/wire/keys.h"

#include <sodium.h>
#include <stdio.h>

#define KEY_BYTES 32
#define BEGIN "-----BEGIN "
#define LABEL_MAX_BYTES 64
#define MAKE_ONE "; make an Ed25519 pair with `sallyport keygen NAME`"

static const uint8_t public_prefix[] = { 0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00 };
static const uint8_t private_prefix[] = { 0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06,
                                          0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04, 0x20 };
enum { PRIVATE_LENGTH_AT = 1, PRIVATE_VERSION_AT = 4 };

static void write_pem(const char *label, const uint8_t *prefix, size_t prefix_size, const uint8_t *key, char *out)
{
    uint8_t der[sizeof(private_prefix) + KEY_BYTES];
    char body[sodium_base64_ENCODED_LEN(sizeof(der), sodium_base64_VARIANT_ORIGINAL)];

    memcpy(der, prefix, prefix_size);
    memcpy(der + prefix_size, key, KEY_BYTES);
    sodium_bin2base64(body, sizeof(body), der, prefix_size + KEY_BYTES, sodium_base64_VARIANT_ORIGINAL);
    (void)snprintf(out, KEY_PEM_BYTES, BEGIN "%s-----\n%s\n-----END %s-----\n", label, body, label);
    sodium_memzero(der, sizeof(der));
    sodium_memzero(body, sizeof(body));
}

void public_key_to_pem(const struct public_key *key, char out[KEY_PEM_BYTES])
{
    write_pem("PUBLIC KEY", public_prefix, sizeof(public_prefix), key->raw, out);
}

void private_key_to_pem(const struct private_key *key, char out[KEY_PEM_BYTES])
{
    write_pem("PRIVATE KEY", private_prefix, sizeof(private_prefix), key->secret, out);
}

static const char *find(const void *text, size_t size, const char *wanted)
{
    return size > 0 ? memmem(text, size, wanted, strlen(wanted)) : NULL;
}

/* Only capitals, digits and spaces before the closing dashes count as a label, so no key material reaches a log. */
static int refuse_other_text(const char *text, size_t size, struct error *error)
{
    const char *begin = find(text, size, BEGIN);
    char label[LABEL_MAX_BYTES] = "";

    if (begin) {
        begin += strlen(BEGIN);
        memcpy(label, begin, MIN((size_t)(text + size - begin), sizeof(label) - 1));
    }
    size_t length = strspn(label, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ");
    if (length == 0 || strncmp(label + length, "-----", strlen("-----")) != 0)
        return error_invalid(error, "this is not a PEM key: it has no BEGIN line for one" MAKE_ONE);
    return error_invalid(error, "this PEM block is labelled \"%.*s\", and only plain Ed25519 keys are used" MAKE_ONE,
                         (int)length, label);
}

struct block {
    bool is_private;
    size_t size;
    uint8_t der[8 * KIB]; /* so that even the largest RSA key is refused for its kind, not as bad base64 */
};

static void block_wipe(struct block *block)
{
    sodium_memzero(block, sizeof(*block));
}

/* Text around the block, and white space within it, are ignored. */
static int read_block(const char *text, size_t size, struct block *out, struct error *error)
{
    const char *private_line = BEGIN "PRIVATE KEY-----", *public_line = BEGIN "PUBLIC KEY-----";

    if (size == 0)
        return error_invalid(error, "the key is empty" MAKE_ONE);
    out->is_private = find(text, size, private_line) != NULL;
    const char *first_line = out->is_private ? private_line : public_line;
    const char *begin = find(text, size, first_line), *end = text + size;
    if (!begin)
        return refuse_other_text(text, size, error);

    const char *body = begin + strlen(first_line);
    if (find(text, size, BEGIN) != begin || find(body, (size_t)(end - body), BEGIN))
        return error_invalid(error, "this holds more than one PEM block%s; keep one key in each file",
                             out->is_private ? ", a private key among them" : "");
    end = find(body, (size_t)(end - body), out->is_private ? "-----END PRIVATE KEY-----" : "-----END PUBLIC KEY-----");
    if (!end)
        return error_invalid(error, "the PEM key is cut short: its END line is missing");
    if (sodium_base642bin(out->der, sizeof(out->der), body, (size_t)(end - body), " \t\r\n", &out->size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_invalid(error, "the PEM key is damaged: its body is not base64");
    return 0;
}

static int refuse_algorithm(struct error *error)
{
    return error_invalid(error, "the key is damaged, or is not an Ed25519 key" MAKE_ONE);
}

int public_key_parse(const char *text, size_t size, struct public_key *out, struct error *error)
{
    __attribute__((cleanup(block_wipe))) struct block block = { 0 };

    if (read_block(text, size, &block, error) < 0)
        return -1;
    if (block.is_private)
        return error_invalid(error, "this is a private key, where a public key belongs; keep it secret, and use its "
                                    ".pub file or the output of `openssl pkey -pubout -in FILE`");
    if (block.size != sizeof(public_prefix) + KEY_BYTES || memcmp(block.der, public_prefix, sizeof(public_prefix)) != 0)
        return refuse_algorithm(error);
    if (!crypto_core_ed25519_is_valid_point(block.der + sizeof(public_prefix)))
        return error_invalid(error, "the key is damaged: it is not a valid Ed25519 point");
    memcpy(out->raw, block.der + sizeof(public_prefix), KEY_BYTES);
    sha256_hex(out->raw, KEY_BYTES, out->id);
    return 0;
}

int private_key_parse(const char *text, size_t size, struct private_key *out, struct error *error)
{
    __attribute__((cleanup(block_wipe))) struct block block = { 0 };
    uint8_t prefix[sizeof(private_prefix)];

    if (read_block(text, size, &block, error) < 0)
        return -1;
    if (!block.is_private)
        return error_invalid(error, "this is a public key, where a private key belongs; use its .key file");

    /* PKCS#8 version 2 differs in its length and version, and appends the public key, which we derive anyway. */
    memcpy(prefix, private_prefix, sizeof(prefix));
    prefix[PRIVATE_LENGTH_AT] = (uint8_t)(block.size - 2);
    prefix[PRIVATE_VERSION_AT] = block.der[PRIVATE_VERSION_AT] == 1;
    if (block.size < sizeof(prefix) + KEY_BYTES || block.size > 0x7f + 2 ||
        memcmp(block.der, prefix, sizeof(prefix)) != 0)
        return refuse_algorithm(error);
    private_key_from_seed(block.der + sizeof(prefix), out);
    return 0;
}
