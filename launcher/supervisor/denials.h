/* Answers the calls that the filter hands over, and counts the denied ones in a table of fixed size. */
#pragma once

#include "proto/messages/report.h"

/* Answers one call. `profile` is that of the workload's syscall policy. */
void denial_answer(int listener, unsigned profile, struct verdict *verdict);
