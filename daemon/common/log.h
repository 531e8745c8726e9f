/* The daemon's log, on stderr. */
#pragma once

#include "proto/base/util.h"

/* One line, with whatever could forge another replaced. A reader that falls behind loses lines, and is told so. */
PRINTF_LIKE(1) void log_line(const char *format, ...);
