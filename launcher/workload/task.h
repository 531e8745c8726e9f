/* From the bytes of a task to its exec. */
#pragma once

#include "launcher/sandbox/sandbox.h"

/* Reads the task from FD_TASK, writes its files and calls exec. Returns only the step that failed, with errno. */
enum exec_step task_run(const struct sandbox *sandbox);
