/* Turns a copy of the process that was started into the core, before it has read a byte from any client. */
#pragma once

#include "daemon/core/confine/setup.h"

/* Leaves it no other descriptor, no uid 0 and no capability, under Landlock and seccomp, and reads each back. */
int core_confine(struct core_setup *setup, struct error *error);
