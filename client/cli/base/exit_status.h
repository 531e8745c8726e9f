#pragma once

/* `run` passes on the program's status, so our own failures keep to the one value that programs avoid. */
#define EXIT_OURS 125
