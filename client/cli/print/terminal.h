/* Everything that we print. Text from a daemon or a workload must not be able to command the user's terminal. */
#pragma once

#include "client/cli/base/exit_status.h"
#include "proto/json/json.h"

#include <stdio.h>

/* One line on stderr after "sallyport: ", and one line on stdout. Control characters become '?'. */
PRINTF_LIKE(1) void say(const char *format, ...);
PRINTF_LIKE(1) void print_line(const char *format, ...);

/* Says the error's message and returns the exit status for our own failures. */
int fail(const struct error *error);

/* One line of JSON, with every unprintable character escaped. Returns -1 with errno. */
int write_json(int fd, struct json_object *object);

/* write_json to stdout. Returns `status`, or output_failed's if the write fails. */
int print_json(struct json_object *object, int status);

/* The exit status after a failed write: SIGPIPE's, quietly, if the reader has left. */
int output_failed(int errnum);

/* Where one of the program's streams goes. Pipes and files get the exact bytes; a terminal gets no control codes. */
struct sink {
    int fd;
    bool is_terminal;
    uint8_t previous, continuations; /* a character may straddle two writes */
};

struct sink sink_of(int fd);

/* May alter `data`. Returns -1 with errno, which is EINTR if we were interrupted while the reader held us up. */
int sink_write(struct sink *sink, uint8_t *data, size_t size);
