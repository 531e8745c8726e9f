/* Shows that the network namespace of an earlier run holds nothing of that run's, so that it can serve another. */
#pragma once

#include "proto/base/util.h"

/* NULL if the caller's namespace has no socket but `own_sockets` and every count is zero; else the file that differs.
 */
const char *used_network_trace(unsigned own_sockets);
