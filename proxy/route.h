/* The kernel's word on where an address leads. It is asked for each connection, since a host's addresses change. */
#pragma once

#include "proto/scope/destination.h"

enum route { ROUTE_NONE, ROUTE_AWAY, ROUTE_HERE };

int routes_open(void);

/* Sends no packet. ROUTE_NONE is also the answer when the kernel gives none. */
enum route route_to(int routes, const struct address *address);
