#include "fleet/net/lines.h"

#include <event2/buffer.h>
#include <sys/socket.h>

static char chunk[128 * KIB];

int unix_address(const char *path, struct sockaddr_un *out, struct error *error)
{
    *out = (struct sockaddr_un){ AF_UNIX };
    if (!*path || strlen(path) >= sizeof out->sun_path) {
        error_invalid(error, "%s: a socket's path has 1 to %zu bytes", path, sizeof out->sun_path - 1);
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(out->sun_path, path, strlen(path));
    return 0;
}

int unix_connect(const char *path, struct error *error)
{
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;

    if (unix_address(path, &address, error) < 0)
        return -1;
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd_release(&fd);
    int cause = errno;
    error_invalid(error, "cannot connect to %s: %s", path, strerror(cause));
    errno = cause;
    return -1;
}

static void on_line(void *context, const char *line, size_t size)
{
    struct lines *lines = context;

    if (!lines->is_closed && !lines->is_holding)
        lines->handlers->line(lines->owner, (struct text){ line, size });
}

void lines_consume(struct lines *lines)
{
    if (lines->held_bytes > 0)
        (void)recv(lines->fd, chunk, lines->held_bytes, 0);
    lines->held_bytes = 0;
}

static void on_readable(EVENT_ARGUMENTS(context))
{
    struct lines *lines = context;
    ssize_t got = recv(lines->fd, chunk, sizeof chunk, lines->peeks ? MSG_PEEK : 0);

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0) {
        lines->has_ended = true;
        event_del(lines->reader);
        lines->handlers->ended(lines->owner);
        return;
    }
    framer_feed(&lines->framer, chunk, (size_t)got, lines->max_bytes, on_line, lines);
    lines->held_bytes = lines->peeks && !lines->is_closed ? (size_t)got : 0;
    if (!lines->is_holding)
        lines_consume(lines);
}

/* After a failure the reader goes on, since what the other end wrote before it left still counts. */
static void on_writable(EVENT_ARGUMENTS(context))
{
    struct lines *lines = context;
    int written = lines_unwritten_bytes(lines) > 0 ? evbuffer_write(lines->output, lines->fd) : 0;

    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        lines->cannot_write = true;
        evbuffer_drain(lines->output, lines_unwritten_bytes(lines));
    }
    lines->written_bytes += (uint64_t)MAX(written, 0);
    if (lines_unwritten_bytes(lines) > 0)
        event_add(lines->writer, NULL);
    else if (lines->ends_output)
        shutdown(lines->fd, SHUT_WR);
    if (lines->handlers->written)
        lines->handlers->written(lines->owner);
}

struct lines *lines_new(struct event_base *base, int fd, size_t max_bytes, const struct lines_handlers *handlers,
                        void *owner)
{
    struct lines *lines = must(malloc(sizeof *lines));

    *lines = (struct lines){ .fd = fd,
                             .handlers = handlers,
                             .owner = owner,
                             .max_bytes = max_bytes,
                             .reader = must(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, lines)),
                             .writer = must(event_new(base, fd, EV_WRITE, on_writable, lines)),
                             .output = must(evbuffer_new()) };
    event_add(lines->reader, NULL);
    return lines;
}

static void on_free(EVENT_ARGUMENTS(context))
{
    struct lines *lines = context;

    framer_clear(&lines->framer);
    evbuffer_free(lines->output);
    free(lines);
}

void lines_close(struct lines *lines)
{
    if (!lines)
        return;
    lines->is_closed = true;
    call_later(event_get_base(lines->reader), on_free, lines);
    event_drop(&lines->reader);
    event_drop(&lines->writer);
    fd_drop(&lines->fd);
}

static void write_soon(struct lines *lines)
{
    if (!event_pending(lines->writer, EV_WRITE, NULL))
        event_active(lines->writer, EV_WRITE, 0);
}

void lines_add(struct lines *lines, struct text text)
{
    if (lines->cannot_write || lines->ends_output)
        return;
    if (evbuffer_add(lines->output, text.data, text.size) < 0)
        abort();
    write_soon(lines);
}

size_t lines_unwritten_bytes(const struct lines *lines)
{
    return evbuffer_get_length(lines->output);
}

void lines_end_output(struct lines *lines)
{
    lines->ends_output = true;
    write_soon(lines);
}

void lines_pause(struct lines *lines, bool paused)
{
    if (lines->is_paused == paused || lines->has_ended || lines->is_holding)
        return;
    lines->is_paused = paused;
    if (paused)
        event_del(lines->reader);
    else
        event_add(lines->reader, NULL);
}

void lines_hold(struct lines *lines)
{
    lines_pause(lines, true);
    lines->is_holding = true;
}

void buffer_add_line(struct evbuffer *lines, struct text line)
{
    if (evbuffer_add(lines, line.data, line.size) < 0 || evbuffer_add(lines, "\n", 1) < 0)
        abort();
}
