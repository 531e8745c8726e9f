#include "daemon/core/command/output.h"

#include "proto/scope/limit.h"

#define READ_BYTES (96 * KIB)
#define TEXT_MAX_BYTES MIB

static void add_text(struct bytes *text, const uint8_t *data, size_t size)
{
    size = MIN(size, TEXT_MAX_BYTES - text->size);
    text->data = must(realloc(text->data, text->size + size + 1));
    memcpy(text->data + text->size, data, size);
    text->data[text->size += size] = '\0';
}

const char *output_text(const struct stream *stream)
{
    return stream->text.data ? (const char *)stream->text.data : "";
}

/* Returns how much was read: 0 at the end, and -1 if there is nothing now. */
static ssize_t copy(struct stream *stream)
{
    static uint8_t data[READ_BYTES];
    struct output *output = stream->output;

    ssize_t got = read(stream->fd, data, sizeof data);
    if (got <= 0)
        return got;
    bool is_cut = stream != output->streams && output->stderr_bytes != LIMIT_NONE;
    size_t size = MIN((uint64_t)got, is_cut ? output->stderr_bytes - stream->digest.size : output->room_bytes);
    if (is_cut) {
        output->dropped_bytes += (size_t)got - size;
    } else {
        output->overflowed = size < (size_t)got;
        output->room_bytes -= size;
    }
    digest_add(&stream->digest, data, size);
    if (output->is_ours && !(output->streamed && stream == output->streams))
        add_text(&stream->text, data, size);
    if (size > 0 && output->streamed) {
        output->sink->calls->output(output->sink->context, stream->name, data, size);
    } else if (size > 0) {
        stream->kept = stream->kept ? stream->kept : encoded_new();
        encoded_add(stream->kept, data, size);
    }
    return got;
}

static void close_stream(struct stream *stream)
{
    event_drop(&stream->readable);
    fd_drop(&stream->fd);
}

/* Past the cap the pipes stay open and unread: the program must end by our kill, not by a SIGPIPE of our making. */
static void on_readable(EVENT_ARGUMENTS(context))
{
    struct stream *stream = context;
    struct output *output = stream->output;

    if (output->overflowed ||
        (output->streamed && !output->flushing && output->sink->calls->is_full(output->sink->context))) {
        event_del(stream->readable);
        return;
    }
    if (copy(stream) == 0)
        close_stream(stream);
    if (output_is_over(output))
        output->over(output->context);
}

void output_start(struct output *output, struct event_base *base, int stdout_fd, int stderr_fd)
{
    output->streams[0] = (struct stream){ output, "stdout", stdout_fd };
    output->streams[1] = (struct stream){ output, "stderr", stderr_fd };
    for (size_t i = 0; i < COUNT(output->streams); i++) {
        struct stream *stream = &output->streams[i];
        stream->readable = must(event_new(base, stream->fd, EV_READ | EV_PERSIST, on_readable, stream));
    }
    output_resume(output);
}

void output_resume(struct output *output)
{
    for (size_t i = 0; i < COUNT(output->streams); i++)
        if (output->streams[i].readable)
            event_add(output->streams[i].readable, NULL);
}

void output_flush(struct output *output)
{
    output->flushing = true;
    output_resume(output);
}

bool output_is_over(const struct output *output)
{
    return output->overflowed || (!output->streams[0].readable && !output->streams[1].readable);
}

void output_close(struct output *output)
{
    for (size_t i = 0; i < COUNT(output->streams); i++)
        if (output->streams[i].readable)
            close_stream(&output->streams[i]);
}

void output_clear(struct output *output)
{
    output_close(output);
    for (size_t i = 0; i < COUNT(output->streams); i++) {
        json_object_put(output->streams[i].kept);
        free(output->streams[i].text.data);
    }
}
