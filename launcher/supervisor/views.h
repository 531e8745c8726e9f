/*
 * The folders in which the supervisor reads the kernel's files. It holds them open, since a task that owns its root can
 * close that to every path.
 */
#pragma once

#include <stdbool.h>

struct views {
    int proc, cgroups, scratch;
    int mounts; /* says when the host has taken one away; -1 unless paths are hidden or protected */
};

extern struct views views;

/* Once the root is sealed. Returns -1 with errno. */
int views_open(bool with_mounts);
