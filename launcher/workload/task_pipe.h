/* Takes the bytes of a task from FD_TASK. */
#pragma once

#include "proto/base/util.h"

int task_pipe_read(void *out, size_t size);

/* Writes the next `size` bytes to a file beneath the working folder. */
int task_pipe_save(char *name, uint64_t size, bool executable);
void task_pipe_leave_folder(void);
