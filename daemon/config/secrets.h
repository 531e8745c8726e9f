/*
 * The values in secrets/. They lie in memory that no core dump holds and that is blank in a forked child, so only the
 * monitor has them.
 */
#pragma once

#include "proto/scope/secret.h"

#define CONFIG_MAX_SECRETS 1024

struct secret {
    char name[SECRET_NAME_BYTES];
    const char *problem; /* why it has no value, or NULL */
    uint32_t size;
    char value[SECRET_MAX_BYTES + 8]; /* the file may have a byte order mark and a line end too */
};

struct secrets {
    size_t count;
    struct secret *all;
};

/* A faulty file costs only its own secret, so that a rotation or a removal always takes effect. */
struct secrets secrets_load(const char *config_folder);
void secrets_clear(struct secrets *secrets);
/* One that is not there has a problem too. */
const struct secret *secrets_find(const struct secrets *secrets, const char *name);
