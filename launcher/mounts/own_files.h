/* Files that are made for the one sandbox. They lie apart from its scratch space, and it can only read them. */
#pragma once

#include "launcher/sandbox/sandbox.h"

#define OWN_STAGING STAGING "/own"

/* Mounts OWN_STAGING, and a part of it at OWN_FILES, unless that is done. */
int own_files_mount(struct sandbox *sandbox);
/* Opens a new one for writing, by the path that the workload will see. Returns -1 with errno. */
int own_files_create(const char *path);
/* Makes the files in which the proxy will put its authority, with those that the sandbox has already. */
int own_files_for_trust(struct sandbox *sandbox);
