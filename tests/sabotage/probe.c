/*
 * The workload of the sabotage tests.
 *
 *   probe ACTION ARGUMENT                      tries one action of attempts.c, and prints "reached" or the errno
 *   probe via-launcher "ACTION ARGUMENT"       has a subverted launcher try it (launcher/subverted.c)
 *   probe via-supervisor "ACTION ARGUMENT"     likewise, a subverted supervisor
 */
#include "proto/base/util.h"
#include "tests/sabotage/attempts.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>

int main(int count, char **arguments)
{
    /* A trace of having run at all, wherever the workspace can be written. */
    int started = open(ORDERS_FILE, O_WRONLY | O_CREAT, 0644);

    if (count != 3)
        errx(EXIT_FAILURE, "usage: probe ACTION ARGUMENT");
    if (strcmp(arguments[1], "via-supervisor") == 0)
        return dprintf(started, "%s", arguments[2]) < 0;
    fd_drop(&started);
    if (strcmp(arguments[1], "via-launcher") == 0)
        printf(ORDERS_PREFIX "%s", arguments[2]);
    else
        puts(attempt_outcome(attempt(arguments[1], arguments[2])));
    return EXIT_SUCCESS;
}
