/* One call, made to every host at once. */
#pragma once

#include "fleet/gateway/hosts.h"

struct survey {
    void (*done)(void *context); /* from the loop, once each host has answered or failed */
    void *context;
    struct event *finish;
    size_t count, awaited;
    struct reply {
        struct survey *survey;
        struct channel *channel;
        uint64_t address;
        struct json_object *answer; /* with `result` or `error`; NULL if the host gave none */
    } replies[];
};

struct survey *survey_start(const struct hosts *hosts, const char *method, struct json_object *params,
                            void (*done)(void *context), void *context);
/* At any time. `survey` may be NULL. */
void survey_free(struct survey *survey);
