/* The set of connections: how many fit, and which give way when connections or memory run short. */
#pragma once

#include "daemon/core/connection/connection.h"

/* The first five fields are already filled in. */
void connections_init(struct connections *set);
void connections_clear(struct connections *set);

/*
 * At the limit, the connection that has been idle longest gives way. If none is idle, a few spare ones are taken in, so
 * that operators and other keys are still heard. Returns whether another fits.
 */
bool connections_make_room(struct connections *set, uint64_t max_descriptors);

/* How many descriptors the daemon needs to fill every place with a sandbox. */
uint64_t connections_descriptors_reserved(const struct settings *settings);

/* A spare connection becomes an ordinary one once there is room, or an idle one to close. Returns whether it is one. */
bool connections_give_place(struct connections *set, struct connection *connection);
