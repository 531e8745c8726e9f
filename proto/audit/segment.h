/* The files of the audit log. Each is named for the sequence number of its first record. */
#pragma once

#include "proto/base/util.h"

#define AUDIT_FOLDER "audit"
#define SEGMENT_NAME_BYTES 32

/* Where a record begins. Segment 0 is nowhere. */
struct audit_place {
    uint64_t segment, offset;
};

struct segment_list {
    size_t count;
    uint64_t *numbers; /* oldest first */
};

void segment_name(uint64_t number, char out[SEGMENT_NAME_BYTES]);

/* These return -1 with errno. */
int segment_open(int folder, uint64_t number, int flags);
int segment_list_read(int folder, struct segment_list *out);

void segment_list_clear(struct segment_list *list);
#define auto_segment_list __attribute__((cleanup(segment_list_clear)))

/* Starts as { fd, offset }, and owns the descriptor. */
struct segment_reader {
    int fd;
    uint64_t offset; /* of the next line */
    uint8_t *buffer;
    size_t capacity, start, end;
};

enum segment_line {
    LINE_FAILED = -1, /* with errno; EMSGSIZE for a line longer than any record */
    LINE_NONE,
    LINE_WHOLE,
    LINE_TORN, /* the file ends without a newline */
};

/* Lends the line, without its newline, until the next call. */
enum segment_line segment_read_line(struct segment_reader *reader, struct bytes *line);

void segment_reader_clear(struct segment_reader *reader);
#define auto_segment_reader __attribute__((cleanup(segment_reader_clear)))
