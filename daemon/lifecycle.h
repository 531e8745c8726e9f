/* What signals do: reap launchers, reload, and drain. */
#pragma once

#include "daemon/daemon.h"

struct lifecycle *lifecycle_new(struct daemon *daemon, struct error *error);
void lifecycle_free(struct lifecycle *lifecycle);
