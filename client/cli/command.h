/* A subcommand. Each is one file in commands/, declared here and listed in main.c. */
#pragma once

#include "proto/base/util.h"

/* `run` passes on the program's status, so our own failures keep to the one value that programs avoid. */
#define EXIT_OURS 125

struct command {
    const char *name;
    const char *synopsis; /* what follows the name */
    const char *summary;  /* one line, for the list of commands */
    const char *details, *examples;
    int min_operands, max_operands;
    bool operands_end_flags;            /* the operands are another program's command line */
    int (*main)(int argc, char **argv); /* argv starts after the command's name */
};

extern const struct command command_run;
extern const struct command command_keygen;
extern const struct command command_sign;
extern const struct command command_send;
extern const struct command command_batch;
extern const struct command command_mcp;
extern const struct command command_status;
extern const struct command command_cancel;
extern const struct command command_metrics;
extern const struct command command_doctor;
extern const struct command command_verify;
extern const struct command command_audit;
