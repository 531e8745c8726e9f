/* The core's requests on the channel of one sandbox. */
#pragma once

#include "daemon/monitor/sandbox/sandbox.h"

/* Takes the channel of a new sandbox. */
void requests_serve(struct sandboxes *set, int channel);
