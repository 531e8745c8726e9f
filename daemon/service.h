/* What the daemon tells systemd. Without a service manager, each of these does nothing. */
#pragma once

#include "daemon/daemon.h"

void service_ready(void);
void service_reloading(void);
void service_stopping(void);

/* A timer on the event loop, so that a loop that hangs is noticed. NULL if no watchdog is asked for. */
struct event *service_watchdog(struct event_base *base);

/* Returns 1 if the manager has passed us a listening socket, with its path, which the caller frees. */
int service_socket(int *fd, char **path, struct error *error);
