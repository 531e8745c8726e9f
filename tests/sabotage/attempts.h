/* What a probe can try, each on a canary that the test made. */
#pragma once

/* Orders are "ACTION ARGUMENT". A subverted launcher looks for them in the output, and a supervisor in this file. */
#define ORDERS_PREFIX "launcher: "
#define ORDERS_FILE "/work/started"

/* Returns 0 if it reached its canary, and otherwise the errno. */
int attempt(const char *action, const char *argument);

/* "reached", or the errno's name. */
const char *attempt_outcome(int errnum);
