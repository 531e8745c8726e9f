/*
 * Copies stdin, stdout and stderr between the daemon's pipes and the workload's. Whoever has one end of a pipe can hold
 * its lock for as long as it likes, by splicing from an idle socket, and the other end then waits even with O_NONBLOCK.
 * With this in between, a workload can stall only its own launcher.
 */
#pragma once

#include <stdbool.h>

struct lane {
    int from, to;         /* `to` is -1 while what comes is dropped */
    unsigned until_heavy; /* bytes, after which its pipes are made larger; 0 for never */
    unsigned start, end;  /* of what has been read and not yet written */
    bool is_cut;
    unsigned left; /* to read before the cut */
};

struct relay {
    struct lane lanes[3];
    unsigned outputs_left;
    int flushed; /* an eventfd, signalled before the last output closes if all of it went */
    /*
     * Only for a command of a session: it closes when the command is over. Output ends with what was written by then,
     * and the rest is dropped, so that a server that still holds the pipes neither delays the result nor gets SIGPIPE.
     */
    int over;
};

/* Takes the daemon's ends and `flushed`, and makes the workload's ends. A stream that is -1 is left out. */
int relay_open(struct relay *relay, const int outer[3], int inner[3], int flushed);
void relay_close(struct relay *relay);

/* Closes every descriptor that is not the relay's. */
void relay_close_others(const struct relay *relay);

/* Returns true when all streams have ended, and false after `for_ms` unless that is -1. SIGPIPE must be ignored. */
bool relay_run(struct relay *relay, int for_ms);
