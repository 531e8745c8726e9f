/* The core's requests on the channel of one sandbox. */
#pragma once

#include "daemon/monitor/sandbox/sandbox.h"

/* Takes the channel of a new sandbox. Returns NULL if it has closed that, which tells the core. */
struct sandbox *requests_serve(struct sandboxes *set, int channel);
/* The same for two, each of whose stdout is the other's stdin. */
void requests_serve_pair(struct sandboxes *set, int first_channel, int second_channel);
