/*
 * Hidden and protected paths. Each gets a read-only mount: of itself, or of an empty stand-in that nobody may open.
 * What is mounted on cannot be renamed, replaced or linked to.
 */
#pragma once

#include "launcher/sandbox/sandbox.h"

/* In the supervisor, once every folder is mounted. */
int guards_apply(struct sandbox *sandbox);
/* In the workload. */
int guards_measure(struct sandbox *sandbox);
