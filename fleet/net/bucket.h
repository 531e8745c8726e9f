/* The key-value bucket in JetStream that holds a fleet's claims. */
#pragma once

#include "fleet/net/bus.h"

#define BUCKET_PREFIX "sallyport_"
#define CLAIM_LIFE_S 900

/* Runs the loop until JetStream is known to be there. With `create`, makes the bucket if there is none. */
int bucket_prepare(struct bus *bus, bool create, struct error *error);
