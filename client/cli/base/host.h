/* Questions about the machine that the command line runs on. */
#pragma once

#include "proto/json/json.h"

/* "v2", "hybrid", "v1" or "none". */
const char *host_cgroup_layout(void);
bool host_runs_systemd(void);

/* What decides whether sandboxes can be built here. The caller owns it. */
struct json_object *host_facts(void);

/* The scope's workspace, mount or root that holds the existing `path`, under whatever name; or NULL. Borrowed. */
const char *scope_folder_holding(struct json_object *scope, const char *path);
