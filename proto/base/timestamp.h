/* Times as receipts and audit records give them: UTC, to the microsecond, of one length so that they sort as text. */
#pragma once

#include "proto/base/util.h"

#define TIMESTAMP_BYTES sizeof "2026-01-31T23:59:59.000000Z"

void timestamp_format(time_t seconds, long microseconds, char out[TIMESTAMP_BYTES]);
void timestamp_now(char out[TIMESTAMP_BYTES]);

#define TIMESTAMP_MAX 253402300799 /* the last second of the year 9999 */

/* RFC 3339, whose seconds may be left out, or a day alone, which begins in UTC. A fraction of a second is dropped. */
bool timestamp_parse(const char *text, int64_t *seconds);
