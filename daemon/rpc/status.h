/* What the daemon says about itself. */
#pragma once

#include "daemon/daemon.h"

struct json_object *status_hello(const struct daemon *daemon);
struct json_object *status_metrics(const struct daemon *daemon);
struct json_object *status_report(const struct daemon *daemon);
