/* Ed25519 keys in the PEM forms that openssl reads and writes. */
#pragma once

#include "proto/base/error.h"
#include "proto/wire/digest.h"

#define KEY_PEM_BYTES 128
#define KEY_FILE_MAX_BYTES (64 * KIB)

struct public_key {
    uint8_t raw[32];
    char id[SHA256_HEX_BYTES];
};

struct private_key {
    uint8_t secret[64];
    struct public_key public;
};

void private_key_generate(struct private_key *key);
void private_key_from_seed(const uint8_t seed[32], struct private_key *key);
void public_key_to_pem(const struct public_key *key, char out[KEY_PEM_BYTES]);
void private_key_to_pem(const struct private_key *key, char out[KEY_PEM_BYTES]);

/* The error for a PEM block of another kind names its label. */
int public_key_parse(const char *text, size_t size, struct public_key *out, struct error *error);
int private_key_parse(const char *text, size_t size, struct private_key *out, struct error *error);
int public_key_load(const char *path, struct public_key *out, struct error *error);
int private_key_load(const char *path, struct private_key *out, struct error *error);

/* Writes STEM.key (0600) and STEM.pub, durably. Never overwrites, and leaves neither file if it fails. */
int key_pair_save(const struct private_key *key, const char *stem, struct error *error);
