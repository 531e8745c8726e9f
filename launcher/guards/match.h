/* From a spec's path rules to the paths that they name in one folder. */
#pragma once

#include "launcher/guards/search.h"

/* Sets `matched[N]` if the rule with that place in the spec names something that is there. */
int guards_match(struct search *search, const struct pin *pin, bool matched[PATH_RULES_MAX]);
