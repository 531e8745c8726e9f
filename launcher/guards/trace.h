/* Follows a path as the host would, and guards each step by which it could be made to lead elsewhere. */
#pragma once

#include "launcher/guards/search.h"

/*
 * Guards what it leads to as `kind`. A protected path that is missing gets a placeholder. Returns 1 if it was there, 0
 * if not, and -1 after a refusal. `real`, if given, gets where it led; that is empty for anywhere but below the folder.
 */
int trace(struct search *search, const char *path, enum guard_kind kind, char real[PATH_MAX]);
