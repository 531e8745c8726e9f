/* DSSE envelopes with one Ed25519 signature. */
#pragma once

#include "proto/json/json.h"
#include "proto/wire/keys.h"

#define PAYLOAD_TYPE_REQUEST "application/vnd.sallyport.request+json"
#define PAYLOAD_TYPE_RECEIPT "application/vnd.in-toto+json"
#define RUN_ID_BYTES 33 /* with the NUL */

struct envelope {
    const char *payload_type;
    struct bytes payload; /* not to be parsed before envelope_verify holds */
    char key_id[SHA256_HEX_BYTES];
    uint8_t signature[64];
};

/* Checks the shape and that the type is `payload_type`, a constant. Free with envelope_clear, also after an error. */
int envelope_decode(struct json_object *object, const char *payload_type, struct envelope *out, struct error *error);
void envelope_clear(struct envelope *envelope);
bool envelope_verify(const struct envelope *envelope, const struct public_key *key);
struct json_object *envelope_sign(const char *payload_type, const void *payload, size_t size,
                                  const struct private_key *key);

/* DSSE's pre-authentication encoding: the bytes that are signed. The caller frees the data. */
struct bytes envelope_signed_bytes(const char *payload_type, const void *payload, size_t size);

void run_id_of_payload(const void *payload, size_t size, char out[RUN_ID_BYTES]);
