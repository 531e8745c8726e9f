/* The Unix socket that clients connect to. */
#pragma once

#include "daemon/daemon.h"

/* Replaces a stale socket, never a live one. Clients wait in the backlog until listener_start. */
struct listener *listener_open(struct daemon *daemon, struct fault *fault);
void listener_start(struct listener *listener);
void listener_close(struct listener *listener);
