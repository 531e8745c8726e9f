/* What a daemon and the fleet's programs must agree on. */
#pragma once

#include "proto/base/util.h"

#define FLEET_NAME_MAX_BYTES 64
#define FLEET_NAME_RULE "1 to 64 letters, digits, dashes and underscores"

/* The user of sallyport-fleet-host.service, and the default of the setting `fleet_user`. */
#define FLEET_USER "sallyport-fleet-host"

/* Beside the fields of a run's envelope, it asks for one half of a copy of that run's image. */
#define FLEET_COPY_FIELD "fleetCopy"

/* How long a daemon holds a checked run for its agent. Both claims of a pair fit in it. */
#define FLEET_HOLD_MS 10000

#define FLEET_DIGEST_NEEDS_KEYS "an image that is named by its digest is copied only to an agent that has --host-keys"

/* The name becomes part of NATS's subjects and of a bucket's name. */
static inline bool fleet_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

    return length > 0 && length <= FLEET_NAME_MAX_BYTES && !name[length];
}
