/* The variables that a sandbox sets before the task's own. Each list ends in NULL. */
#pragma once

extern char *const base_variables[];
extern char *const proxy_variables[]; /* only in network mode `proxy` */
