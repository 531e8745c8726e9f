/*
 * In a pair, stdin and stdout are pipes straight to the other sandbox. The launcher keeps them open until its
 * supervisor has timed the program's end, so that a program whose end causes the other's is seen to end first.
 */
#pragma once

#include "launcher/streams/relay.h"

/*
 * Relays stderr meanwhile. It returns early, with *output closed, if the program closes its stdout and goes on.
 * The supervisor, whose pidfd comes last, sends the workload's on `channel`, and hangs up once it has timed the end.
 */
void paired_hold(int *output, struct relay *relay, int channel, int supervisor);
