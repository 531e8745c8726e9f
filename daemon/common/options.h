/* sallyportd's command line. */
#pragma once

#include "proto/base/util.h"

struct options {
    char *socket, *config_dir, *state_dir;
    bool no_cgroup, check_config;
};

/* Fills in the defaults. Exits after --help, --version or a mistake. */
void options_parse(int argc, char **argv, struct options *out);
void options_clear(struct options *options);
