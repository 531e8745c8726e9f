/* Times as receipts and audit records give them: UTC, to the microsecond, of one length so that they sort as text. */
#pragma once

#include "proto/base/util.h"

#define TIMESTAMP_BYTES sizeof "2026-01-31T23:59:59.000000Z"

void timestamp_format(time_t seconds, long microseconds, char out[TIMESTAMP_BYTES]);
void timestamp_now(char out[TIMESTAMP_BYTES]);
