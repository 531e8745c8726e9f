/*
 * How long the workload's threads were ready and had no processor. The kernel counts that for each thread and forgets
 * it at the thread's end, so this is sampled, and a lower bound.
 */
#pragma once

#include "launcher/supervisor/watched.h"

/* Adds what is new to the verdict. Unless it is the last, a look that would take much of our time is left out. */
void waits_look(struct watch *watch, bool is_last);
