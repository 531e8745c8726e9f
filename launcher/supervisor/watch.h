/* From release to verdict. The clock is read on every turn, so that nothing the workload does can delay it. */
#pragma once

#include "launcher/sandbox/sandbox.h"

struct watch {
    struct sandbox *sandbox;
    pid_t workload;
    int children;     /* a signalfd for SIGCHLD */
    unsigned profile; /* of the syscall policy */
    bool has_files;
    uint64_t started_us;    /* at release, or once the files are written */
    uint64_t cpu_before_us; /* what building, waiting and writing files cost */
    bool ended;             /* the workload's first process has, with `status` */
    int status;
    struct verdict verdict;
};

/* Returns with the verdict filled in, once every other process of the sandbox is dead. */
void watch_run(struct watch *watch);
