#include "client/cli/base/lines.h"

#define READ_BYTES (64 * KIB)

int lines_read(struct lines *lines)
{
    ssize_t size = read(lines->fd, queue_reserve(&lines->held, READ_BYTES), READ_BYTES);

    if (size < 0)
        return errno == EINTR || errno == EAGAIN ? 0 : -1;
    lines->held.end += (size_t)size;
    lines->ended = size == 0;
    return 0;
}

static const uint8_t *front(const struct lines *lines)
{
    return (const uint8_t *)lines->held.data + lines->held.start;
}

static void take(struct lines *lines, size_t size)
{
    lines->held.start += size;
    lines->offset += size;
    lines->searched = 0;
}

static size_t newline_bytes(const struct lines *lines)
{
    return lines->encoding == ENCODING_UTF8 ? 1 : 2;
}

/* Lines are split before they are converted, so that a bad character spoils only its own line. */
static bool is_at(const struct lines *lines, size_t at, uint8_t ascii)
{
    const uint8_t *bytes = front(lines) + at;

    if (lines->encoding == ENCODING_UTF8)
        return bytes[0] == ascii;
    return lines->encoding == ENCODING_UTF16LE ? bytes[0] == ascii && bytes[1] == 0
                                               : bytes[0] == 0 && bytes[1] == ascii;
}

/* Moves `searched` to the line's end, and returns whether that has come. */
static bool find_end(struct lines *lines)
{
    size_t step = newline_bytes(lines);

    if (lines->after_cr && queue_size(&lines->held) >= step) {
        lines->after_cr = false;
        if (is_at(lines, 0, '\n'))
            take(lines, step);
    }
    for (; lines->searched + step <= queue_size(&lines->held); lines->searched += step) {
        if (is_at(lines, lines->searched, '\n') || is_at(lines, lines->searched, '\r')) {
            lines->after_cr = is_at(lines, lines->searched, '\r');
            return true;
        }
    }
    return false;
}

static void convert(struct lines *lines, struct line *line)
{
    struct bytes text = { 0 };

    (void)utf16_to_utf8(lines->encoding, line->text, line->size, &text, &line->error); /* a failure leaves NULL */
    line->text = (const char *)text.data;
    line->size = text.size;
    free(lines->converted);
    lines->converted = text.data;
}

/* Returns false for a blank line. A mark may begin any line, since files get joined. */
static bool tidy(struct lines *lines, struct line *line)
{
    if (lines->too_long || line->size > lines->max_bytes) {
        lines->too_long = false;
        line->text = NULL;
        error_set(&line->error, REASON_TOO_LARGE, "the line is longer than %llu MiB", lines->max_bytes / MIB);
        return true;
    }
    if (lines->encoding != ENCODING_UTF8)
        convert(lines, line);
    if (!line->text)
        return true;
    if (line->size >= 3 && memcmp(line->text, UTF8_MARK, 3) == 0) {
        line->text += 3;
        line->size -= 3;
    }
    for (size_t i = 0; i < line->size; i++)
        if (line->text[i] != ' ' && line->text[i] != '\t')
            return true;
    return false;
}

bool lines_next(struct lines *lines, struct line *line)
{
    if (!lines->knows_encoding) {
        if (queue_size(&lines->held) < ENCODING_SAMPLE_BYTES && !lines->ended)
            return false;
        lines->encoding = encoding_detect(front(lines), queue_size(&lines->held));
        lines->knows_encoding = true;
    }
    do {
        line->is_terminated = find_end(lines);
        if (!line->is_terminated && lines->searched > lines->max_bytes) {
            take(lines, lines->searched);
            lines->too_long = true;
        }
        if (!line->is_terminated && !(lines->ended && (queue_size(&lines->held) > 0 || lines->too_long)))
            return false;
        line->text = (const char *)front(lines);
        line->size = line->is_terminated ? lines->searched : queue_size(&lines->held);
        line->offset = lines->offset;
        lines->number++;
        take(lines, line->size + (line->is_terminated ? newline_bytes(lines) : 0));
    } while (!tidy(lines, line));
    return true;
}

int lines_wait(struct lines *lines, struct line *line)
{
    while (!lines_next(lines, line)) {
        if (lines->ended)
            return 0;
        if (lines_read(lines) < 0)
            return -1;
    }
    return 1;
}

void lines_clear(struct lines *lines)
{
    free(lines->held.data);
    free(lines->converted);
    *lines = LINES_OF(lines->fd, lines->max_bytes);
}
