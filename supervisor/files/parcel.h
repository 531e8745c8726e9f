/* Files and names on their way to the daemon, within the run's limits. */
#pragma once

#include "proto/messages/plan.h"
#include "proto/messages/report.h"

#include <sys/stat.h>

struct parcel {
    uint64_t bytes_left, files_left, changes_left, name_bytes_left;
    void *offered; /* a search tree of paths, so that no file goes twice */
    struct done done;
};

/* Sends the entry `name` of `folder` under `path` if it is a regular file that fits, and otherwise says why not. */
void parcel_add_file(struct parcel *parcel, int folder, const char *name, const char *path, const struct stat *entry);
void parcel_add_change(struct parcel *parcel, enum entry_kind kind, const char *path);
void parcel_omit(struct parcel *parcel, const char *path, enum omission why);

void collect_patterns(struct parcel *parcel, const struct release *release);
void collect_changes(struct parcel *parcel, int lower, int upper);
