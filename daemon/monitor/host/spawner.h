/*
 * Starts the daemon's helper programs. posix_spawn would copy and then close the descriptors of every live run, and
 * reset some sixty signal handlers that the daemon does not have.
 */
#pragma once

#include "proto/messages/channel.h"

struct spawner {
    int filler;                 /* what the slots hold between spawns */
    int slots[FD_HANDED_COUNT]; /* low numbers, kept for what a child is handed: it copies none above the last */
};

/* To be called before the daemon has many descriptors. The spawner stays open until the daemon exits. */
int spawner_open(struct spawner *spawner);

/* Runs the program at FD_PROGRAM in a session of its own, with no environment and `fds` as its only descriptors. */
pid_t spawner_run(const struct spawner *spawner, char *name, const int fds[FD_HANDED_COUNT]);
