/* Ctrl-C, SIGTERM and SIGHUP, noted so that a run can be cancelled in good order. */
#pragma once

/* From here on these signals only make blocking calls fail with EINTR. */
void interrupt_catch(void);

/* The first signal that arrived, or 0. */
int interrupt_signal(void);
