/* Stands in for a bug in the code that handles a workload's bytes: launcher or supervisor does as those bytes say. */
#include "launcher/supervisor/watch.h"
#include "proto/kernel/kernel_file.h"
#include "tests/sabotage/attempts.h"
#include "tests/sabotage/launcher/faults.h"

#include <fcntl.h>
#include <stdio.h>

#define ORDERS_BYTES 256

WRAPPED(watch_run);
WRAPPED(write);

static int obey(char *orders)
{
    const char *action = strsep(&orders, " ");
    return attempt(action, orders);
}

/* The launcher passes on the outcome in the place of the orders. */
ssize_t __wrap_write(int fd, const void *data, size_t size)
{
    const size_t prefix = strlen(ORDERS_PREFIX);
    char orders[ORDERS_BYTES];

    if (size <= prefix || memcmp(data, ORDERS_PREFIX, prefix) != 0 || !has_fault("subvert", "launcher")) {
        ssize_t written = __real_write(fd, data, size);
        freezer_note_write(fd);
        return written;
    }
    snprintf(orders, sizeof orders, "%.*s", (int)(size - prefix), (const char *)data + prefix);
    const char *outcome = attempt_outcome(obey(orders));
    return __real_write(fd, outcome, strlen(outcome)) < 0 ? -1 : (ssize_t)size;
}

/* The supervisor has no stream, so it gives the errno as the exit code. */
void __wrap_watch_run(struct watch *watch)
{
    char orders[ORDERS_BYTES];

    __real_watch_run(watch);
    if (!has_fault("subvert", "supervisor"))
        return;
    require(kernel_file_read(AT_FDCWD, ORDERS_FILE, orders, sizeof orders) > 0, "reading the orders");
    watch->verdict.code = obey(orders);
}
