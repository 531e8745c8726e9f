#include "launcher/streams/relay.h"

#include "proto/messages/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#define LANE_BYTES (256 * KIB)
#define HEAVY_BYTES (16 * MIB)
#define DROP_PAUSE_US 10000 /* the relay is in no cgroup of the session, so it must not race a writer */

int relay_open(struct relay *relay, const int outer[3], int inner[3], int flushed)
{
    relay->flushed = flushed;
    relay->over = -1;
    relay->outputs_left = 0;
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        bool inward = stream == STDIN_FILENO;
        int pair[2];

        relay->lanes[stream] = (struct lane){ -1, -1 };
        inner[stream] = -1;
        if (outer[stream] < 0)
            continue;
        relay->outputs_left += !inward;
        if (pipe2(pair, O_CLOEXEC) < 0 || fcntl(outer[stream], F_SETFL, O_NONBLOCK) < 0 ||
            fcntl(pair[inward], F_SETFL, O_NONBLOCK) < 0)
            return -1;
        inner[stream] = pair[!inward];
        relay->lanes[stream] =
            inward ? (struct lane){ outer[stream], pair[1] } : (struct lane){ pair[0], outer[stream], HEAVY_BYTES };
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
    fd_drop(&relay->flushed);
    fd_drop(&relay->over);
}

void relay_close_others(const struct relay *relay)
{
    const struct lane *lanes = relay->lanes;
    const int own[] = { lanes[0].from, lanes[0].to, lanes[1].from,  lanes[1].to,
                        lanes[2].from, lanes[2].to, relay->flushed, relay->over };

    for (unsigned first = 0, next; first != UINT_MAX; first = next == UINT_MAX ? next : next + 1) {
        next = UINT_MAX;
        for (size_t i = 0; i < COUNT(own); i++)
            if ((unsigned)own[i] >= first)
                next = MIN(next, (unsigned)own[i]);
        if (next > first)
            close_range(first, next - 1, 0);
    }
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
    /* After a cut it waits for nothing: another process may have opened the pipe, and taken what was there. */
    if (lane->is_cut ? lane->start == lane->end : source->revents) {
        ssize_t got = read(lane->from, buffer, lane->is_cut ? MIN(lane->left, LANE_BYTES) : LANE_BYTES);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? !lane->is_cut : (int)got;
        lane->start = 0;
        lane->end = (unsigned)got;
        lane->left -= MIN(lane->left, lane->end);
        if (lane->until_heavy > 0 && (lane->until_heavy -= MIN(lane->until_heavy, lane->end)) == 0) {
            widen(lane->from);
            widen(lane->to);
        }
    }
    if (source->revents || sink->revents || lane->is_cut) {
        ssize_t written = write(lane->to, buffer + lane->start, lane->end - lane->start);
        if (written < 0)
            return errno == EAGAIN ? 1 : -1;
        lane->start += (unsigned)written;
    }
    return !lane->is_cut || lane->left > 0 || lane->start < lane->end;
}

static void lane_drop(struct lane *lane, char *buffer, const struct pollfd *source)
{
    ssize_t got = source->revents ? read(lane->from, buffer, LANE_BYTES) : -1;

    if (got == 0)
        fd_drop(&lane->from);
    else if (got > 0)
        usleep(DROP_PAUSE_US);
}

static void cut(struct relay *relay)
{
    fd_drop(&relay->over);
    lane_close(&relay->lanes[STDIN_FILENO]);
    for (size_t i = STDOUT_FILENO; i < COUNT(relay->lanes); i++) {
        struct lane *lane = &relay->lanes[i];
        int waiting = 0;
        ioctl(lane->from, FIONREAD, &waiting);
        lane->is_cut = true;
        lane->left = (unsigned)waiting;
    }
}

static int ms_until(uint64_t until_us)
{
    uint64_t now_us = monotonic_us();

    return (int)howmany(until_us - MIN(until_us, now_us), 1000);
}

bool relay_run(struct relay *relay, int for_ms)
{
    static char buffers[COUNT(relay->lanes)][LANE_BYTES];
    struct lane *lanes = relay->lanes;
    bool drops = relay->over >= 0;
    uint64_t until_us = for_ms < 0 ? 0 : monotonic_us() + (uint64_t)for_ms * 1000;

    while (lanes[0].from >= 0 || lanes[1].from >= 0 || lanes[2].from >= 0) {
        struct pollfd ends[2 * COUNT(relay->lanes) + 1];
        for (size_t i = 0; i < COUNT(relay->lanes); i++) {
            bool holding = lanes[i].to >= 0 && lanes[i].start < lanes[i].end;
            ends[2 * i] = (struct pollfd){ holding ? -1 : lanes[i].from, POLLIN };
            ends[2 * i + 1] = (struct pollfd){ lanes[i].to, holding || lanes[i].is_cut ? POLLOUT : 0 };
        }
        ends[COUNT(ends) - 1] = (struct pollfd){ relay->over, POLLIN };
        int left_ms = for_ms < 0 ? -1 : ms_until(until_us);
        if (left_ms == 0)
            return false;
        if (poll(ends, COUNT(ends), left_ms) <= 0)
            continue;
        if (ends[COUNT(ends) - 1].revents)
            cut(relay);
        for (size_t i = 0; i < COUNT(relay->lanes); i++) {
            if (lanes[i].to < 0) {
                if (lanes[i].from >= 0)
                    lane_drop(&lanes[i], buffers[i], &ends[2 * i]);
                continue;
            }
            int state = lane_step(&lanes[i], buffers[i], &ends[2 * i], &ends[2 * i + 1]);
            if (state > 0)
                continue;
            if (state == 0 && i != STDIN_FILENO && --relay->outputs_left == 0)
                eventfd_write(relay->flushed, 1);
            fd_drop(&lanes[i].to);
            if (!drops || i == STDIN_FILENO)
                fd_drop(&lanes[i].from);
        }
    }
    return true;
}
