#include "launcher/relay.h"

#include "proto/messages/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#define LANE_BYTES (256 * KIB)
#define HEAVY_BYTES (16 * MIB)

int relay_open(struct relay *relay)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        bool inward = stream == STDIN_FILENO;
        int pair[2];

        int outer = fcntl(stream, F_DUPFD_CLOEXEC, 0);
        if (outer < 0 || pipe2(pair, O_CLOEXEC) < 0 || dup2(pair[!inward], stream) < 0 ||
            fcntl(outer, F_SETFL, O_NONBLOCK) < 0 || fcntl(pair[inward], F_SETFL, O_NONBLOCK) < 0)
            return -1;
        close(pair[!inward]);
        relay->lanes[stream] = inward ? (struct lane){ outer, pair[1] } : (struct lane){ pair[0], outer, HEAVY_BYTES };
    }
    return 0;
}

static void lane_close(struct lane *lane)
{
    fd_drop(&lane->from);
    fd_drop(&lane->to);
}

void relay_close(struct relay *relay)
{
    for (size_t i = 0; i < COUNT(relay->lanes); i++)
        lane_close(&relay->lanes[i]);
    close(FD_FLUSHED);
}

/* Larger pipes save heavy output many wake-ups. They count against a quota, so all others keep their size. */
static void widen(int pipe)
{
    if (fcntl(pipe, F_GETPIPE_SZ) < (int)LANE_BYTES)
        fcntl(pipe, F_SETPIPE_SZ, (int)LANE_BYTES);
}

/* Returns 1 while the lane goes on, 0 at the end of its source, and -1 if it broke. */
static int lane_step(struct lane *lane, char *buffer, const struct pollfd *source, const struct pollfd *sink)
{
    if (sink->revents & POLLERR)
        return -1;
    if (source->revents) {
        ssize_t got = read(lane->from, buffer, LANE_BYTES);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? 1 : (int)got;
        lane->start = 0;
        lane->end = (unsigned)got;
        if (lane->until_heavy > 0 && (lane->until_heavy -= MIN(lane->until_heavy, lane->end)) == 0) {
            widen(lane->from);
            widen(lane->to);
        }
    }
    if (source->revents || sink->revents) {
        ssize_t written = write(lane->to, buffer + lane->start, lane->end - lane->start);
        if (written < 0)
            return errno == EAGAIN ? 1 : -1;
        lane->start += (unsigned)written;
    }
    return 1;
}

void relay_run(struct relay *relay)
{
    static char buffers[COUNT(relay->lanes)][LANE_BYTES];
    unsigned outputs_flushed = 0;

    for (size_t open = COUNT(relay->lanes); open > 0;) {
        struct pollfd ends[2 * COUNT(relay->lanes)];
        for (size_t i = 0; i < COUNT(relay->lanes); i++) {
            const struct lane *lane = &relay->lanes[i];
            bool holding = lane->start < lane->end;
            ends[2 * i] = (struct pollfd){ holding ? -1 : lane->from, POLLIN };
            ends[2 * i + 1] = (struct pollfd){ lane->to, holding ? POLLOUT : 0 };
        }
        if (poll(ends, COUNT(ends), -1) < 0)
            continue;
        for (size_t i = 0; i < COUNT(relay->lanes); i++) {
            int state = lane_step(&relay->lanes[i], buffers[i], &ends[2 * i], &ends[2 * i + 1]);
            if (state > 0)
                continue;
            if (state == 0 && i != STDIN_FILENO && ++outputs_flushed == 2)
                eventfd_write(FD_FLUSHED, 1);
            lane_close(&relay->lanes[i]);
            open--;
        }
    }
}
