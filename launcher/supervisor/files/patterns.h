/* task.collect. Every pattern is matched in one walk, as a set of positions, so "**" cannot make it exponential. */
#pragma once

#include "launcher/supervisor/files/sender.h"

void collect_patterns(struct sender *sender, const struct release *release);
