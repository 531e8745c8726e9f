/* Where a command's output and its answer go. It need not know what is there, or whether anything still is. */
#pragma once

#include "proto/json/json.h"

#include <event2/buffer.h>

struct sink_calls {
    /* Whether a command may leave the queue, when that many of its key's are running. */
    bool (*may_start)(void *context, uint32_t key_running);
    /* It is leaving the queue. An error here refuses it. */
    int (*starting)(void *context, struct error *error);
    /* Its sandbox has been checked. Whether it must wait for the sink to release it. */
    bool (*holds)(void *context);
    void (*started)(void *context);
    void (*output)(void *context, const char *stream, const void *data, size_t size);
    /* Whether to hold back. A sink that has said so resumes the command once it has room. */
    bool (*is_full)(void *context);
    /* Whether the same key has left answers unread, here or anywhere. */
    bool (*key_is_behind)(void *context);
    /* What input_add took has been written, or else `error` says why not. */
    void (*input_taken)(void *context, const struct error *error);
    /* The last call is one of these. `finished` takes the result's text. */
    void (*finished)(void *context, struct evbuffer *result);
    void (*refused)(void *context, const struct error *error);
};

struct sink {
    const struct sink_calls *calls;
    void *context;
};
