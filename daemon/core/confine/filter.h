/* The core's system calls. None starts a program or a process, signals another, or connects to anything. */
#pragma once

#include "proto/base/error.h"

int filter_load(struct error *error);
