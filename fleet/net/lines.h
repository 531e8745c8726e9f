/* Lines in and out of a Unix socket, without blocking. */
#pragma once

#include "daemon/core/connection/framer.h"
#include "fleet/net/loop.h"
#include "fleet/wire/message.h"
#include "proto/base/error.h"

#include <sys/un.h>

struct lines_handlers {
    void (*line)(void *owner, struct text line); /* line.data is NULL for one that is too long */
    void (*ended)(void *owner);                  /* all that the other end wrote has been read */
    void (*written)(void *owner);                /* some of our output has gone, or it never will. May be NULL */
};

struct lines {
    int fd;
    const struct lines_handlers *handlers;
    void *owner;
    size_t max_bytes;
    struct event *reader, *writer;
    struct framer framer;
    struct evbuffer *output;
    uint64_t written_bytes;
    bool is_closed, is_paused, has_ended, cannot_write, ends_output;
    bool peeks, is_holding; /* see lines_hold */
    size_t held_bytes;
};

int unix_address(const char *path, struct sockaddr_un *out, struct error *error);
/* A descriptor that does not block, or -1 with errno set too. */
int unix_connect(const char *path, struct error *error);

struct lines *lines_new(struct event_base *base, int fd, size_t max_bytes, const struct lines_handlers *handlers,
                        void *owner);
/* No handler is called after it. `lines` may be NULL. */
void lines_close(struct lines *lines);

/* Any part of a line. It is written after the present callback. */
void lines_add(struct lines *lines, struct text text);
size_t lines_unwritten_bytes(const struct lines *lines);
void lines_end_output(struct lines *lines);
void lines_pause(struct lines *lines, bool paused);

/*
 * From the handler of a line, if `peeks` is set: stops reading, and leaves the end of that line in the socket. To the
 * other end it is unread until lines_consume.
 */
void lines_hold(struct lines *lines);
void lines_consume(struct lines *lines);

/* For lines that are kept back. */
void buffer_add_line(struct evbuffer *lines, struct text line);
