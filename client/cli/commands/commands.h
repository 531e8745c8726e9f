/* Each subcommand is one file in this folder, declared here and listed in main.c. */
#pragma once

#include "client/cli/flags/command.h"

extern const struct command command_run;
extern const struct command command_up;
extern const struct command command_down;
extern const struct command command_session;
extern const struct command command_exec;
extern const struct command command_cp;
extern const struct command command_forward;
extern const struct command command_image;
extern const struct command command_keygen;
extern const struct command command_sign;
extern const struct command command_send;
extern const struct command command_batch;
extern const struct command command_pair;
extern const struct command command_mcp;
extern const struct command command_serve;
extern const struct command command_fleet;
extern const struct command command_status;
extern const struct command command_cancel;
extern const struct command command_metrics;
extern const struct command command_keys;
extern const struct command command_reload;
extern const struct command command_doctor;
extern const struct command command_apparmor;
extern const struct command command_verify;
extern const struct command command_audit;
