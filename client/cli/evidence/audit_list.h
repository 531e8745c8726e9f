/* Choosing and printing audit records. */
#pragma once

#include "proto/base/timestamp.h"

/* NULL or empty where anything will do. */
struct audit_filter {
    const char *run, *key, *type, *outcome;
    char since[TIMESTAMP_BYTES], until[TIMESTAMP_BYTES];
};

/* Prints the records of the log in the open folder, oldest first. Returns the exit status. */
int audit_list(int folder, const struct audit_filter *filter, bool json);
