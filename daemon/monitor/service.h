/* What the daemon tells systemd. Without a service manager, each of these does nothing. */
#pragma once

#include "proto/base/error.h"

void service_ready(void);
void service_reloading(void);
void service_stopping(void);
void service_alive(void);

/* How often to call service_alive; 0 if no watchdog is asked for. */
uint64_t service_watchdog_ms(void);

/* Returns 1 if the manager has passed us a listening socket, with its path, which the caller frees. */
int service_socket(int *fd, char **path, struct error *error);
