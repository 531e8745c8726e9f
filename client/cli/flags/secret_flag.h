/* --secret NAME[@HOST:PORT,...]. The name goes into the request, and the hosts are kept for a private daemon's grant.
 */
#pragma once

#include "client/cli/flags/arguments.h"
#include "proto/json/json.h"

int add_secret(void *request, const struct flag *flag, const char *value, struct error *error);
/* The hosts that the command line gave that secret, or NULL. Borrowed. */
struct json_object *secret_flag_hosts(const char *name);
