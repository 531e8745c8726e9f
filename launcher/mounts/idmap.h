/* Idmapped mounts: the folder's owner appears as the sandbox's user, and what that user makes is the owner's. */
#pragma once

#include "launcher/sandbox/sandbox.h"

/* Needs root. Returns -1 with errno; EINVAL means that a file system in the tree cannot be mapped. */
int idmap_tree(const struct sandbox *sandbox, const struct pin *pin);
