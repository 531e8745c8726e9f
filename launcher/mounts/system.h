/* The programs and libraries of the new root, read-only: the host's, or an unpacked image's. */
#pragma once

#include "launcher/sandbox.h"

int system_from_host(struct sandbox *sandbox);
int system_from_image(struct sandbox *sandbox, int tree);

/* Shows one of the host's paths at the same place, read-only. What the host lacks or hides is left out. */
int system_share(struct sandbox *sandbox, const char *path, unsigned traits);
