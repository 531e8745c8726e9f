/* The Unix socket that clients connect to. */
#pragma once

#include "daemon/daemon.h"

/* Takes the socket that systemd passed, or binds one: over a stale socket, never a live one. */
struct listener *listener_open(struct daemon *daemon, struct error *error);
void listener_start(struct listener *listener);
void listener_close(struct listener *listener);
