/*
 * Turns a policy into classic BPF: a search tree over merged ranges of syscall numbers. libseccomp cannot say
 * "allow unless the low 32 bits equal", and compiling and loading its output would take a millisecond a launch. Loading
 * costs the kernel about a microsecond an instruction, so rules share whatever instructions they can.
 */
#pragma once

#include "launcher/syscalls/rule.h"

#include <linux/filter.h>

#define FILTER_MAX_INSTRUCTIONS 1024

struct filter {
    size_t first; /* the program is written from its end, so that every jump knows its target */
    struct sock_filter code[FILTER_MAX_INSTRUCTIONS];
};

/* `program` points into `filter`. Fails with ENOSYS on an architecture that has no policy. */
int filter_compile(struct filter *filter, const struct policy *policy, unsigned profile, struct sock_fprog *program);
