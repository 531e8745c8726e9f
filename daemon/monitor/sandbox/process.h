/* A process that may not be our child. Its pidfd makes sure that /proc, and a signal, mean that very process. */
#pragma once

#include "proto/base/util.h"

struct process_handle {
    int pidfd, proc;
    pid_t pid;
};

#define NO_PROCESS ((struct process_handle){ -1, -1, 0 })

/* Fills in `pid` and `proc` from `pidfd`. Returns -1 with errno. */
int process_open(struct process_handle *process);
void process_close(struct process_handle *process);

bool process_is_alive(const struct process_handle *process);
/* Also while it gives up its files and namespaces, which its pidfd does not yet show. */
bool process_is_ending(const struct process_handle *process);
void process_kill(const struct process_handle *process);
