/* Finds stand-ins in bytes that arrive in pieces. */
#pragma once

#include "proxy/parse/http_body.h"
#include "proxy/swap/binding.h"

/* It starts as zeros. */
struct sighting {
    secret_set seen;
    size_t tail_size;
    char tail[2 * STAND_IN_LENGTH];
};

/* The first stand-in in `text`, with its index in *which, or NULL. */
const char *stand_in_find(const struct bindings *bindings, struct span text, size_t *which);
void sighting_add(struct sighting *sighting, const struct bindings *bindings, struct span text);
/* The same for a part of a body, whose framing is passed over. Returns as body_scan does. */
ssize_t sighting_add_body(struct sighting *sighting, const struct bindings *bindings, struct body *body,
                          struct span text);
