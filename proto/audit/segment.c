#include "proto/audit/segment.h"

#include "proto/audit/record.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define NAME_DIGITS 18
#define NAME_ENDING ".jsonl"

void segment_name(uint64_t number, char out[SEGMENT_NAME_BYTES])
{
    (void)snprintf(out, SEGMENT_NAME_BYTES, "%0*" PRIu64 NAME_ENDING, NAME_DIGITS, number);
}

int segment_open(int folder, uint64_t number, int flags)
{
    char name[SEGMENT_NAME_BYTES];

    segment_name(number, name);
    return openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

static int is_segment(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789") == NAME_DIGITS && strspn(entry->d_name, "0") < NAME_DIGITS &&
           strcmp(entry->d_name + NAME_DIGITS, NAME_ENDING) == 0;
}

int segment_list_read(int folder, struct segment_list *out)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, is_segment, alphasort);

    *out = (struct segment_list){ 0 };
    if (count < 0)
        return -1;
    out->count = (size_t)count;
    out->numbers = must(calloc(out->count + 1, sizeof *out->numbers));
    for (int i = 0; i < count; i++) {
        out->numbers[i] = strtoull(entries[i]->d_name, NULL, 10);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

void segment_list_clear(struct segment_list *list)
{
    free(list->numbers);
    *list = (struct segment_list){ 0 };
}

static ssize_t read_more(struct segment_reader *reader)
{
    size_t held = reader->end - reader->start;

    if (held >= AUDIT_RECORD_MAX_BYTES) {
        errno = EMSGSIZE;
        return -1;
    }
    if (held == reader->capacity) {
        reader->capacity = MAX(16 * KIB, 2 * held);
        reader->buffer = must(realloc(reader->buffer, reader->capacity));
    }
    memmove(reader->buffer, reader->buffer + reader->start, held);
    ssize_t got = pread(reader->fd, reader->buffer + held, reader->capacity - held, (off_t)(reader->offset + held));
    reader->start = 0;
    reader->end = held + (size_t)MAX(got, 0);
    return got;
}

enum segment_line segment_read_line(struct segment_reader *reader, struct bytes *line)
{
    for (;;) {
        size_t held = reader->end - reader->start;
        uint8_t *newline = held > 0 ? memchr(reader->buffer + reader->start, '\n', held) : NULL;
        if (newline) {
            line->data = reader->buffer + reader->start;
            line->size = (size_t)(newline - line->data);
            reader->start += line->size + 1;
            reader->offset += line->size + 1;
            return LINE_WHOLE;
        }
        ssize_t got = read_more(reader);
        if (got < 0)
            return LINE_FAILED;
        if (got == 0) {
            *line = (struct bytes){ reader->buffer, held };
            return held > 0 ? LINE_TORN : LINE_NONE;
        }
    }
}

void segment_reader_clear(struct segment_reader *reader)
{
    fd_drop(&reader->fd);
    free(reader->buffer);
    reader->buffer = NULL;
}
