/* What the supervisor reads from the sandbox's files. It has no capability, and every other process is dead by then. */
#pragma once

#include "launcher/sandbox.h"

/* Sends an overlay's changes and the collected files, then DONE. */
void files_send(const struct sandbox *sandbox, const struct release *release);

/* How many writable files stopped at exactly the limit on file size. The kernel keeps no such count. */
uint64_t files_count_at_limit(const struct sandbox *sandbox, const struct verdict *verdict);
