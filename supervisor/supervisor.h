/* Pid 1 of a sandbox: builds it, starts the clock at release, reaps, and says how the workload ended. */
#pragma once

#include "launcher/sandbox.h"

struct watch {
    struct sandbox *sandbox;
    pid_t workload;
    int children;     /* a signalfd for SIGCHLD */
    unsigned profile; /* of the syscall policy */
    uint64_t released_us;
    uint64_t cpu_before_us; /* what building and waiting cost */
    bool ended;             /* the workload's first process has, with `status` */
    int status;
    struct verdict verdict;
};

_Noreturn void supervisor_main(struct sandbox *sandbox);

/* Returns with the verdict filled in, once every other process of the sandbox is dead. */
void watch_run(struct watch *watch);

/* Answers and counts one denied call. */
void denial_answer(struct watch *watch);

/* CPU time leaves out `cpu_before_us`. */
uint64_t usage_cpu_us(const struct watch *watch);
uint64_t usage_memory_peak(const struct watch *watch);
uint64_t usage_forks_refused(const struct watch *watch);
bool usage_hit_memory_limit(const struct watch *watch);
bool usage_scratch_is_full(void);
