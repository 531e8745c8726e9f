/* What may be said of a secret without its value. */
#pragma once

#include "proto/scope/destination.h"

#define SCOPE_MAX_SECRETS 16
#define SECRET_NAME_BYTES 65 /* with the NUL */
#define SECRET_MAX_HOSTS 16
#define SECRET_MIN_BYTES 4 /* a shorter one would be found, and replaced, all over an answer */
#define SECRET_MAX_BYTES (8 * KIB)
#define STAND_IN_PREFIX "sallyport_"
#define STAND_IN_LENGTH 48

/* A secret that a scope asks for, and what the sandbox holds in its place. */
struct secret_use {
    char name[SECRET_NAME_BYTES];
    char stand_in[STAND_IN_LENGTH + 1];
};

/* The only hosts that get a secret. */
struct secret_hosts {
    uint32_t count;
    struct destination rules[SECRET_MAX_HOSTS];
};

#define SECRET_NAME_RULE "1 to 64 letters, digits and underscores, with no digit in front"

/* It names a variable and a file. */
static inline bool secret_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    return length > 0 && length < SECRET_NAME_BYTES && !name[length] && (*name < '0' || *name > '9');
}
