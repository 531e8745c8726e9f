#include "client/cli/base/lines.h"

#include "proto/base/text.h"

#define READ_BYTES (64 * KIB)
#define UTF8_MARK "\xef\xbb\xbf"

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

/* JSON begins with ASCII, so one NUL among the first two bytes gives away UTF-16 that has no mark. */
static void detect_encoding(struct lines *lines)
{
    const uint8_t *first = front(lines);

    lines->unit = 1;
    if (queue_size(&lines->held) < 2)
        return;
    bool marked = memcmp(first, "\xff\xfe", 2) == 0 || memcmp(first, "\xfe\xff", 2) == 0;
    if (marked || (first[0] == 0) != (first[1] == 0)) {
        lines->unit = 2;
        lines->big_endian = first[0] == (marked ? 0xfe : 0);
    }
}

static unsigned unit_at(const struct lines *lines, size_t at)
{
    const uint8_t *bytes = front(lines) + at;

    return lines->unit == 1 ? bytes[0] : (unsigned)bytes[!lines->big_endian] << 8 | bytes[lines->big_endian];
}

/* Moves `searched` to the line's end, and returns whether that has come. */
static bool find_end(struct lines *lines)
{
    if (lines->after_cr && queue_size(&lines->held) >= lines->unit) {
        lines->after_cr = false;
        if (unit_at(lines, 0) == '\n')
            take(lines, lines->unit);
    }
    for (; lines->searched + lines->unit <= queue_size(&lines->held); lines->searched += lines->unit) {
        unsigned unit = unit_at(lines, lines->searched);
        if (unit == '\n' || unit == '\r') {
            lines->after_cr = unit == '\r';
            return true;
        }
    }
    return false;
}

static void convert_utf16(struct lines *lines, struct line *line)
{
    struct bytes text = { must(malloc(line->size + 3)), line->size + 2 };

    text.data[lines->big_endian] = 0xff;
    text.data[!lines->big_endian] = 0xfe;
    memcpy(text.data + 2, line->text, line->size);
    line->text = text_normalize(&text, &line->error) < 0 ? NULL : (const char *)text.data;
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
    if (lines->unit == 2)
        convert_utf16(lines, line);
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
    if (!lines->unit && queue_size(&lines->held) < 2 && !lines->ended)
        return false;
    if (!lines->unit)
        detect_encoding(lines);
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
        take(lines, line->size + (line->is_terminated ? lines->unit : 0));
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
