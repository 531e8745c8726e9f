/*
 * Building the fittings is a fifth of a launch, and copying their mounts costs next to nothing. So under a root daemon
 * one launcher builds them read-only in a mount namespace of their own, which the daemon keeps and lends to the next.
 * No workload is ever in it, and a copy is measured like any other mount.
 */
#pragma once

#include "launcher/sandbox.h"

/* In the launcher. Leaves detached copies in `fittings`, or none if the sandbox has to build its own. */
int template_copy(struct sandbox *sandbox);

static inline bool template_is_copied(const struct sandbox *sandbox)
{
    return sandbox->fittings[0] >= 0;
}

/* In the supervisor, with the working folder at NEW_ROOT. */
int template_attach(struct sandbox *sandbox);

void template_close(struct sandbox *sandbox);
