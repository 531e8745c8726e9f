/* Whether an envelope may run: signature first, then the payload, audience, replay, lifetime and grant. */
#pragma once

#include "daemon/core/replay/replay_cache.h"
#include "daemon/state/state.h"

/* On whose authority something is done. */
struct principal {
    char key_id[SHA256_HEX_BYTES];
    char key_name[sizeof((struct client_key *)0)->name];
    uid_t peer_uid; /* of whoever brought the envelope; only for the record */
};

struct admitted {
    char id[RUN_ID_BYTES]; /* set once the signature holds, as are the digest and the principal's key */
    char digest[SHA256_HEX_BYTES];
    struct principal principal;
    size_t payload_bytes;
    struct request request;
    struct limits limits;
};

struct admission {
    const struct config *config;
    const struct state *state;
    struct replay_cache *replay_cache;
    bool no_cgroup, draining;
};

/* Free out->request with request_clear, also after an error. */
int admit(const struct admission *admission, struct json_object *envelope, struct admitted *out, struct error *error);
