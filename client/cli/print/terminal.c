#include "client/cli/print/terminal.h"

#include "client/cli/base/interrupt.h"
#include "proto/base/utf8.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>

static __attribute__((format(printf, 3, 0))) void put_line(FILE *to, const char *prefix, const char *format,
                                                           va_list values)
{
    auto_free char *text = NULL;

    if (vasprintf(&text, format, values) < 0)
        abort();
    utf8_make_printable(text);
    fprintf(to, "%s%s\n", prefix, text);
}

void say(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    put_line(stderr, "sallyport: ", format, values);
    va_end(values);
}

void print_line(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    put_line(stdout, "", format, values);
    va_end(values);
}

int fail(const struct error *error)
{
    say("%s", error->message);
    return EXIT_OURS;
}

int output_failed(int errnum)
{
    if (interrupt_signal())
        return 128 + interrupt_signal();
    if (errnum == EPIPE)
        return 128 + SIGPIPE;
    say("cannot write the output: %s", strerror(errnum));
    return EXIT_OURS;
}

/* Our caller may have left the descriptor non-blocking, and its flags are not ours to change. */
static int write_patiently(int fd, const uint8_t *data, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, data, size);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return -1;
        if (written > 0) {
            data += written;
            size -= (size_t)written;
        }
        if (size > 0 && interrupt_signal()) {
            errno = EINTR;
            return -1;
        }
        if (written < 0)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
    }
    return 0;
}

static unsigned code_point(const uint8_t *text, size_t length)
{
    unsigned point = length == 1 ? text[0] : text[0] & (0xffU >> (length + 1));

    for (size_t i = 1; i < length; i++)
        point = point << 6 | (text[i] & 0x3fU);
    return point;
}

/* json-c escapes C0 controls only. The others can occur only inside strings, where \uXXXX means the same. */
int write_json(int fd, struct json_object *object)
{
    size_t size = 0;
    const uint8_t *text = (const uint8_t *)json_text(object, &size);
    auto_free char *line = NULL;
    size_t line_size = 0;
    FILE *out = must(open_memstream(&line, &line_size));
    size_t copied = 0;

    for (size_t at = 0; at < size; at++) {
        if (text[at] < 0x7f)
            continue;
        size_t length = utf8_character_bytes(text + at, size - at);
        if (length == 0 || !utf8_is_printable((const char *)text + at, length)) {
            (void)fwrite(text + copied, 1, at - copied, out);
            fprintf(out, "\\u%04x", length ? code_point(text + at, length) : 0xfffdU);
            copied = at + MAX(length, 1);
        }
        at += MAX(length, 1) - 1;
    }
    (void)fwrite(text + copied, 1, size - copied, out);
    (void)fputc('\n', out);
    (void)fclose(out);
    return write_patiently(fd, (const uint8_t *)line, line_size);
}

int print_json(struct json_object *object, int status)
{
    return write_json(STDOUT_FILENO, object) < 0 ? output_failed(errno) : status;
}

struct sink sink_of(int fd)
{
    return (struct sink){ .fd = fd, .is_terminal = isatty(fd) };
}

static uint8_t disarm(struct sink *sink, uint8_t byte)
{
    bool is_c1 = byte >= 0x80 && byte < 0xa0;

    if ((byte & 0xc0) == 0x80 && sink->continuations > 0) {
        sink->continuations--;
        return is_c1 && sink->previous == 0xc2 ? 0xbf : byte; /* 0xc2 has gone out already: make it U+00BF */
    }
    sink->continuations = (uint8_t)((byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0));
    bool moves_in_line = byte == '\n' || byte == '\r' || byte == '\t' || byte == '\b';
    bool never_in_utf8 = byte == 0xc0 || byte == 0xc1 || byte > 0xf4;
    if (never_in_utf8)
        sink->continuations = 0;
    return is_c1 || never_in_utf8 || byte == 0x7f || (byte < 0x20 && !moves_in_line) ? '?' : byte;
}

int sink_write(struct sink *sink, uint8_t *data, size_t size)
{
    for (size_t i = 0; sink->is_terminal && i < size; i++)
        sink->previous = data[i] = disarm(sink, data[i]);
    return write_patiently(sink->fd, data, size);
}
