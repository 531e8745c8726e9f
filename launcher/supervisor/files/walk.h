/* A bounded walk in name order that follows no link. */
#pragma once

#include "proto/messages/report.h"
#include "proto/scope/scope.h"

#include <limits.h>
#include <sys/stat.h>

#define WALK_MAX_ENTRIES 100000

struct walk {
    /* Returns whether to go into the entry, if it is a folder. */
    bool (*visit)(struct walk *walk, int folder, const char *name, const struct stat *entry);
    /* Something at `path` could not be looked at. May be NULL. */
    void (*miss)(struct walk *walk, enum omission why);
    void *context;
    size_t entries_left;
    unsigned depth; /* components of `path`, less one */
    char path[(TASK_MAX_DEPTH + 1) * (NAME_MAX + 1)];
};

/* Walks what is in `name`, which `path` must already describe ("" at the top). */
void walk_folder(struct walk *walk, int parent, const char *name);
