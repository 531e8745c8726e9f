/* What the monitor does for sessions alone. It holds each command as a sandbox of its own, inside the session's. */
#pragma once

#include "daemon/monitor/sandbox/sandbox.h"

/* Whether this host can have sessions, and that key, which is enrolled, one more. */
int session_check_room(const struct sandboxes *set, const char *key_id, struct error *error);

/* Makes `command` one of the session with that serial: gives it a cgroup, and sends its ends through the door. */
int session_add_command(struct sandbox *command, uint64_t serial, struct error *error);

/* Whether the session can take that command now. */
int session_check_command(const struct sandbox *command, struct error *error);

/* A command that cannot be built is put down to the host only if its process is still there. Returns -1. */
int session_explain_failure(const struct sandbox *command, struct error *error);

/* Freezes or thaws it, as its phase says. After freezing, NOTICE_FROZEN follows once it is true. */
void session_freeze(struct sandbox *session);
