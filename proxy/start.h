/* One sandbox's way out. It confines itself and says so to the daemon before it takes a connection. */
#pragma once

#include "proxy/proxy.h"

/* `secrets` is NULL in the program for sandboxes that have none. */
int proxy_main(const struct secret_calls *secrets);
