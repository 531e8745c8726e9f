/* The daemon's socket methods, as a gateway answers them. The clients' context is the jobs. */
#pragma once

#include "fleet/gateway/client.h"

extern const struct client_handlers method_handlers;
