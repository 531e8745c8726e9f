/* SIGXFSZ goes to the writer, which may ignore it or be some other process's child; the file is what remains. */
#pragma once

#include "launcher/sandbox/sandbox.h"

/* How many writable files stopped at exactly the limit on file size. The kernel keeps no such count. */
uint64_t files_count_at_limit(const struct sandbox *sandbox, const struct verdict *verdict);
