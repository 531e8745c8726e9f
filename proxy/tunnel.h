/* A CONNECT or SOCKS tunnel. Bytes pass unchanged, but no byte of a ClientHello before all of it has been checked. */
#pragma once

#include "proxy/connection.h"

bool step_tunnel(struct connection *connection);
