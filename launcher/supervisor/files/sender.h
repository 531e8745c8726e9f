/* Files and names on their way to the daemon, within the run's limits. */
#pragma once

#include "proto/messages/plan.h"
#include "proto/messages/report.h"

#include <sys/stat.h>

struct sender {
    uint64_t bytes_left, files_left, changes_left, name_bytes_left;
    void *offered; /* a search tree of paths, so that no file goes twice */
    struct done done;
};

/* Sends the entry `name` of `folder` under `path` if it is a regular file that fits, and otherwise says why not. */
void send_file(struct sender *sender, int folder, const char *name, const char *path, const struct stat *entry);
void send_change(struct sender *sender, enum entry_kind kind, const char *path);
void send_omission(struct sender *sender, const char *path, enum omission why);

/* The last message. */
void send_done(const struct sender *sender);
