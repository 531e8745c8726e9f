/* The workload's stdout and stderr: copied and counted. A tenant's are never parsed. */
#pragma once

#include "daemon/core/command/encoded.h"
#include "daemon/core/command/sink.h"
#include "proto/base/events.h"
#include "proto/wire/digest.h"

struct stream {
    struct output *output;
    const char *name;
    int fd;
    struct event *readable;
    struct json_object *kept; /* encoded; NULL while it is empty, and if it is streamed */
    struct digest digest;
    struct bytes text; /* its beginning, if the program is ours */
};

/* It starts with the first six fields filled in. */
struct output {
    const struct sink *sink;
    bool streamed;
    uint64_t room_bytes;
    uint64_t stderr_bytes;       /* where stderr is cut, or LIMIT_NONE if it shares the room */
    void (*over)(void *context); /* both streams have ended, or together they have passed the limit */
    void *context;

    struct stream streams[2];
    bool is_ours; /* the daemon's own program writes it, and output_text may be asked */
    bool overflowed, flushing;
    uint64_t dropped_bytes; /* of stderr */
};

/* Takes the descriptors. */
void output_start(struct output *output, struct event_base *base, int stdout_fd, int stderr_fd);
void output_resume(struct output *output);

/* From now on a full sink holds nothing back: what a dead workload leaves is bounded by its pipes. */
void output_flush(struct output *output);
bool output_is_over(const struct output *output);

const char *output_text(const struct stream *stream);

/* Reads no more, and keeps what it has. */
void output_close(struct output *output);
void output_clear(struct output *output);
