#include "launcher/streams/paired.h"

#include "proto/base/util.h"
#include "proto/messages/channel.h"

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

static bool is_ready(int fd, int wait_ms)
{
    return poll(&(struct pollfd){ fd, POLLIN }, 1, wait_ms) > 0;
}

void paired_hold(int *output, struct relay *relay, int channel, int supervisor)
{
    struct passed_fds passed = { 0 };
    uint32_t type;

    channel_receive(channel, &type, sizeof type, &passed, 0);
    auto_fd int workload = passed.count > 0 ? passed.fds[0] : -1;

    while (*output >= 0 && !(relay_run(relay, LOOK_MS) && is_ready(supervisor, LOOK_MS)))
        if (is_ready(channel, 0) || !is_ready(workload, 0))
            let_go_if_last(output);
}
