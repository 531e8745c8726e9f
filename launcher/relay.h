/*
 * Copies stdin, stdout and stderr between the daemon's pipes and the workload's. Whoever has one end of a pipe can hold
 * its lock for as long as it likes, by splicing from an idle socket, and the other end then waits even with O_NONBLOCK.
 * With this in between, a workload can stall only its own launcher.
 */
#pragma once

struct lane {
    int from, to;
    unsigned until_heavy; /* bytes, after which its pipes are made larger; 0 for never */
    unsigned start, end;  /* of what has been read and not yet written */
};

struct relay {
    struct lane lanes[3];
};

/* Moves the daemon's pipes aside and puts new ones at 0, 1 and 2, for the workload to inherit. */
int relay_open(struct relay *relay);
void relay_close(struct relay *relay);

/*
 * Until all three streams have ended. FD_FLUSHED is signalled before the last output closes, if all of it went. SIGPIPE
 * must be ignored.
 */
void relay_run(struct relay *relay);
