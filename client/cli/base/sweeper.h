/* A process that makes a temporary folder, and removes it if we are killed. So the folder is never without it. */
#pragma once

#include "proto/base/util.h"

#include <sys/types.h>

struct sweeper {
    pid_t pid;    /* 0 if there is none */
    int lifeline; /* it acts when this is closed */
};

/* As mkdtemp, which changes `template`. Returns -1 with errno, and then needs no stopping. */
int sweeper_start(struct sweeper *sweeper, char *template, void (*sweep)(const char *folder));

/* For a child of ours that will use the folder: the sweeper waits for its end too. Only the last to call counts. */
int sweeper_wait_for_me(const struct sweeper *sweeper);

/* Call it once the folder is removed. Also for a zeroed one. */
void sweeper_stop(struct sweeper *sweeper);
