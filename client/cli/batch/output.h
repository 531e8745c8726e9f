/* Where a batch's answers go. Answers that are already there are never overwritten. */
#pragma once

#include "client/cli/batch/earlier.h"

/*
 * Opens `path` (NULL for stdout) for appending, and loads earlier->path if that is set. Returns a descriptor that the
 * caller owns.
 */
int output_open(const char *path, int input, struct earlier *earlier, struct error *error);

/* If `output` is the earlier output, ends it with a whole line, so that the next answer begins its own. */
int output_mend(int output, const struct earlier *earlier, struct error *error);
