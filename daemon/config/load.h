/* Reads the configuration folder. */
#pragma once

#include "daemon/config/config.h"

/* NULL after an error, which names the file and the line or field. */
struct config *config_load(const char *folder, struct error *error);

/* For a folder that does not load: takes out the keys that it no longer holds, and changes nothing else. */
void config_drop_removed_keys(struct config *config, const char *folder);
