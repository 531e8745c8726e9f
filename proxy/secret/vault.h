/* The sandbox's secrets, as the monitor last gave them. */
#pragma once

#include "proxy/proxy.h"
#include "proxy/swap/binding.h"

void vault_start(const struct proxy *proxy);
/* The hosts that had a secret at the start. No other is ever looked into, since the authority cannot sign for it. */
const struct destination *vault_hosts(size_t *count);
bool vault_covers(const struct destination *host);
/* They last until the next call. With NULL, they are for a connection that gets no value. */
const struct bindings *vault_bindings(const struct destination *host);
