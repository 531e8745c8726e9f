/* What is probably a mistake in the configuration folder, though it loads. Each adds lines to `config->warnings`. */
#pragma once

#include "daemon/config/config.h"

void warn_of_unused_files(struct config *config, const char *folder);

/* "2" is 2 ms here, and 2 s on the command line. `where` is "" or the name of `object` with a dot. */
void warn_of_bare_durations(struct config *config, const char *path, const char *where, struct json_object *object);
void warn_of_expiry(struct config *config, const char *path, const struct grant *grant);
/* Of each that a grant names and that has no value. */
void warn_of_secrets(struct config *config, const char *folder);
