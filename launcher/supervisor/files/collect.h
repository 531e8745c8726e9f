/* The files that a run gives back. The supervisor is confined, and every other process is dead by then. */
#pragma once

#include "launcher/sandbox/sandbox.h"

/* Sends an overlay's changes and the collected files, then DONE. */
void files_send(const struct sandbox *sandbox, const struct release *release);
