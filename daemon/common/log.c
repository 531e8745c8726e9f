#include "daemon/common/log.h"

#include "proto/base/utf8.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

/* A pipe that polls writable takes this much without blocking. */
#define LINE_MAX_BYTES 2048

static bool write_if_ready(const char *text)
{
    char line[LINE_MAX_BYTES + sizeof "sallyportd: \n"];
    struct pollfd log = { .fd = STDERR_FILENO, .events = POLLOUT };

    int length = snprintf(line, sizeof line, "sallyportd: %s\n", text);
    return poll(&log, 1, 0) == 1 && write(STDERR_FILENO, line, (size_t)length) > 0;
}

void log_line(const char *format, ...)
{
    static uint64_t dropped;
    char text[LINE_MAX_BYTES];
    va_list arguments;

    if (dropped > 0) {
        snprintf(text, sizeof text, "%" PRIu64 " lines were dropped because the log was not being read", dropped);
        dropped = write_if_ready(text) ? 0 : dropped;
    }
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    utf8_make_printable(text);
    dropped += !write_if_ready(text);
}
