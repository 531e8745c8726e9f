/* Where a command's output and its answer go. It need not know what is there, or whether anything still is. */
#pragma once

#include "proto/json/json.h"

struct sink_calls {
    void (*started)(void *context);
    void (*output)(void *context, const char *stream, const void *data, size_t size);
    /* Whether to hold back. A sink that has said so resumes the command once it has room. */
    bool (*is_full)(void *context);
    /* Whether the same key has left answers unread, here or anywhere. */
    bool (*key_is_behind)(void *context);
    /* What input_add took has been written, or else `error` says why not. */
    void (*input_taken)(void *context, const struct error *error);
    /* The last call is one of these. `finished` takes the result. */
    void (*finished)(void *context, struct json_object *result);
    void (*refused)(void *context, const struct error *error);
};

struct sink {
    const struct sink_calls *calls;
    void *context;
};

/* Drops whatever it is given. */
extern const struct sink no_sink;
