#include "launcher/streams/paired.h"

#include "proto/base/util.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#define LOOK_MS 100

static int reopen(int pipe, int mode)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", pipe);
    return open(path, mode | O_NONBLOCK | O_CLOEXEC);
}

/* Whether a pipe has another writer shows only when we let go of it. */
static void let_go_if_last(int *output)
{
    auto_fd int reader = reopen(*output, O_RDONLY);

    fd_drop(output);
    if (reader >= 0 && poll(&(struct pollfd){ reader }, 1, 0) == 0)
        *output = reopen(reader, O_WRONLY);
}

void paired_hold(int *output, struct relay *relay, int supervisor)
{
    while (*output >= 0 && !(relay_run(relay, LOOK_MS) && poll(&(struct pollfd){ supervisor, POLLIN }, 1, LOOK_MS) > 0))
        let_go_if_last(output);
}
