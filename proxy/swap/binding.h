/* The secrets of a sandbox, as they stand for one host. */
#pragma once

#include "proto/scope/secret.h"
#include "proxy/parse/http_text.h"

struct bindings {
    size_t count;
    struct binding {
        const char *stand_in;
        struct span value;     /* empty unless this host gets it */
        struct span echoes[2]; /* the values that this host may know: the latest, and the one before */
    } of[SCOPE_MAX_SECRETS];
};

/* A bit for each secret. */
typedef uint32_t secret_set;
