/* Whether an envelope may run: signature first, then the payload, audience, lifetime, grant and host. */
#pragma once

#include "daemon/daemon.h"
#include "proto/wire/envelope.h"

struct admitted {
    char id[RUN_ID_BYTES]; /* set once the signature holds, as are the next three */
    char digest[SHA256_HEX_BYTES];
    char key_id[SHA256_HEX_BYTES];
    char key_name[sizeof((struct client_key *)0)->name];
    size_t payload_bytes;
    struct request request;
    struct limits limits;
};

/* Free out->request with request_clear, also after an error. */
int admit(const struct daemon *daemon, struct json_object *params, struct admitted *out, struct error *error);
