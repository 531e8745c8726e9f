/* The number that defaults scale with. */
#pragma once

#include "proto/base/util.h"

/* Asked once: the C library reads a file for the answer, and a reload must judge a run as its admission did. */
uint32_t online_cores(void);
