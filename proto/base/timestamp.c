#include "proto/base/timestamp.h"

#include <stdio.h>

void timestamp_format(time_t seconds, long microseconds, char out[TIMESTAMP_BYTES])
{
    struct tm utc = { 0 };

    gmtime_r(&seconds, &utc);
    (void)snprintf(out, TIMESTAMP_BYTES, "%04d-%02d-%02dT%02d:%02d:%02d.%06ldZ", utc.tm_year + 1900, utc.tm_mon + 1,
                   utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, microseconds);
}

void timestamp_now(char out[TIMESTAMP_BYTES])
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    timestamp_format(now.tv_sec, now.tv_nsec / 1000, out);
}
