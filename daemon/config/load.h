/* Reads the configuration folder. */
#pragma once

#include "daemon/config/config.h"

/* NULL after an error, which names the file and the line or field. */
struct config *config_load(const char *folder, struct error *error);
