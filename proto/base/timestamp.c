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

bool timestamp_parse(const char *text, int64_t *seconds)
{
    struct tm written = { 0 }, zone = { 0 };

    text += strspn(text, " ");
    const char *at = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &written) : NULL;
    if (at && at[strspn(at, " ")]) {
        at = strchr("Tt ", *at) ? strptime(at + 1, "%H:%M", &written) : NULL;
        if (at && *at == ':')
            at = strptime(at, ":%S", &written);
        if (at && *at == '.')
            at += 1 + strspn(at + 1, "0123456789");
        if (at)
            at = *at == 'z' ? at + 1 : strptime(at, "%z", &zone);
    }
    if (!at || at[strspn(at, " ")])
        return false;
    int day = written.tm_mday;
    *seconds = timegm(&written) - zone.tm_gmtoff;
    return written.tm_mday == day; /* timegm moves 30 February into March */
}
