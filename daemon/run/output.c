/* The workload's stdout and stderr: copied and counted, never parsed. */
#include "daemon/run/run.h"

#define READ_BYTES (96 * KIB)

/* Returns how much was read: 0 at the end, and -1 if there is nothing now. */
static ssize_t copy(struct stream *stream)
{
    static uint8_t data[READ_BYTES];
    struct run *run = stream->run;

    ssize_t got = read(stream->fd, data, sizeof data);
    if (got <= 0)
        return got;
    size_t size = MIN((uint64_t)got, run->admitted.limits.of[LIMIT_OUTPUT_BYTES] - run->output_bytes);
    run->output_overflowed = size < (size_t)got;
    run->output_bytes += size;
    digest_add(&stream->digest, data, size);
    if (stream->kept && evbuffer_add(stream->kept, data, size) < 0)
        abort();
    if (!stream->kept && run->connection && size > 0)
        notify_output(run->connection, run->admitted.id, stream->name, data, size);
    return got;
}

/* Past the cap the pipes stay open and unread: the program must end by our kill, not by a SIGPIPE of our making. */
static void on_readable(EVENT_ARGUMENTS(context))
{
    struct stream *stream = context;
    struct run *run = stream->run;

    /* What a dead workload leaves is bounded by its pipes, and a slow reader must not keep its place taken. */
    bool held_back =
        !stream->kept && run->state != RUN_FLUSHING && run->connection && connection_is_congested(run->connection);

    if (run->output_overflowed || held_back) {
        event_del(stream->readable);
    } else if (copy(stream) == 0) {
        event_drop(&stream->readable);
        fd_drop(&stream->fd);
    }
    if (run->state == RUN_FLUSHING && output_is_over(run))
        run_finish(run);
    else if (run->output_overflowed)
        run_stop(run, KILLER_DAEMON);
}

void output_start(struct run *run)
{
    for (size_t i = 0; i < COUNT(run->streams); i++) {
        struct stream *stream = &run->streams[i];
        *stream = (struct stream){ run, i == 0 ? "stdout" : "stderr", fd_release(&run->box->pipes[PIPE_STDOUT + i]) };
        stream->kept = run->admitted.request.task.stream_output ? NULL : must(evbuffer_new());
        stream->readable = must(event_new(run->daemon->base, stream->fd, EV_READ | EV_PERSIST, on_readable, stream));
    }
    output_resume(run);
}

void output_resume(struct run *run)
{
    for (size_t i = 0; i < COUNT(run->streams); i++)
        if (run->streams[i].readable)
            event_add(run->streams[i].readable, NULL);
}

bool output_is_over(const struct run *run)
{
    return run->output_overflowed || (!run->streams[0].readable && !run->streams[1].readable);
}

void output_clear(struct run *run)
{
    for (size_t i = 0; i < COUNT(run->streams) && run->streams[i].run; i++) {
        event_drop(&run->streams[i].readable);
        fd_drop(&run->streams[i].fd);
        if (run->streams[i].kept)
            evbuffer_free(run->streams[i].kept);
    }
}
