/* Giving up root. Each returns -1 with errno, and whether it worked is for the caller to read back. */
#pragma once

#include "proto/base/util.h"

/* Empties the bounding set, takes `id` for every uid and gid with no other group, and closes the process to that user.
 */
int privilege_become(uid_t id);

/* The ambient set is emptied with the permitted one. */
int privilege_drop_capabilities(void);
