/* Saves the files of a result. Their names are the workload's, and it may have left links in the folder. */
#pragma once

#include "proto/json/json.h"

struct destination {
    int fd;
    const char *path;
    bool replace;                 /* whether a file that is already there gives way */
    struct json_object *patterns; /* borrowed; if set, only names that match one of these globs are saved */
};

/* Creates the folder and its parents, and pins it. Call it before the run, which might swap it for a link. */
int destination_open(struct destination *destination, struct error *error);

/* Saves every file that it can, and returns how many it could not. `error` describes the first of those. */
size_t destination_save(const struct destination *destination, struct json_object *files, struct error *error);

/* Whether one of these globs, as in task.collect, takes the file `name`. */
bool patterns_take(struct json_object *patterns, const char *name);
