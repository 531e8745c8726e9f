/* Whether the kernel will take a task's arguments and variables. */
#pragma once

#include "proto/wire/request.h"

/* Refuses only what is sure to fail with E2BIG under that limit on the stack. */
int exec_size_check(const struct request *request, uint64_t stack_bytes, struct error *error);
