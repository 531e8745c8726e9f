/* The process that confines itself, measures, and only then reads the task and becomes it. */
#pragma once

#include "launcher/sandbox.h"

struct exec_failure {
    uint32_t type, step;
    int32_t errnum;
};

_Noreturn void workload_main(struct sandbox *sandbox);

/* Reads the task from FD_TASK, writes its files and calls exec. Returns only the step that failed, with errno. */
enum exec_step task_run(const struct sandbox *sandbox);

/* Writes one of the task's files beneath the working folder, taking `size` bytes from FD_TASK. */
int task_file_write(char *name, uint64_t size, bool executable);
int task_read(void *out, size_t size);
