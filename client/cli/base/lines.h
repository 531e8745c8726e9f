/* Lines of a file or pipe in bounded memory, as people save them: with a byte-order mark, CRLF, CR or in UTF-16. */
#pragma once

#include "client/cli/base/queue.h"
#include "proto/base/text_encoding.h"

struct lines {
    int fd;
    size_t max_bytes;
    uint64_t number; /* of the last line taken, blank ones counted */
    uint64_t offset; /* of the first byte not yet taken */
    bool ended;

    struct queue held;
    size_t searched; /* this much of `held` has no line end */
    enum encoding encoding;
    bool knows_encoding, after_cr, too_long;
    uint8_t *converted;
};

struct line {
    const char *text; /* UTF-8, lent until the next call; NULL if the line is unreadable */
    size_t size;
    uint64_t offset;
    bool is_terminated;
    struct error error; /* why it is unreadable */
};

#define LINES_OF(descriptor, limit) ((struct lines){ .fd = (descriptor), .max_bytes = (limit) })
#define auto_lines __attribute__((cleanup(lines_clear)))

/* Reads once, so it does not block after poll. Take every line before reading again. Returns -1 with errno. */
int lines_read(struct lines *lines);

/* The next complete line that is not blank, if there is one. */
bool lines_next(struct lines *lines, struct line *line);

/* The same, reading as much as it takes: 1, 0 at the end, or -1 with errno. */
int lines_wait(struct lines *lines, struct line *line);

void lines_clear(struct lines *lines);
