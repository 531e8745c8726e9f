/* Where granted folders really are. */
#pragma once

#include "daemon/config/config.h"

/*
 * Fills in every granted folder's `real`. The operator's symlinks are followed, but none that lies beneath any key's
 * write folder, since a workload could have planted it. What does not exist yet is taken as written.
 */
void folders_resolve(struct config *config);
