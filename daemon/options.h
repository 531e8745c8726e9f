/* sallyportd's command line. */
#pragma once

#include "daemon/daemon.h"

/* Fills in the defaults. Exits after --help, --version or a mistake. */
void options_parse(int argc, char **argv, struct options *out);
void options_clear(struct options *options);
