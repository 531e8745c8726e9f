/* Makes a sandbox's cgroup. Only single files of it stay open: a folder would be a way back into the host's tree. */
#pragma once

#include "proto/kernel/cgroup.h"
#include "proto/scope/scope.h"

#define CGROUP_STEP_BYTES 256

enum cgroup_knob { KNOB_MEMORY, KNOB_SWAP, KNOB_SOCKETS, KNOB_PIDS, KNOB_COUNT };
enum oom_scope { OOM_PARENT, OOM_OWN, OOM_SCOPE_COUNT };

/* Only a command has them: it cannot be ended by ending a PID namespace. */
struct cgroup_switches {
    int stop; /* v2's cgroup.kill, or v1's pids.max */
    int thaw; /* only on v1, where a frozen process cannot die: takes one out of its session's freezer */
};

/* What is not open is -1. */
struct cgroup_files {
    int entries[CGROUP_ROLE_COUNT]; /* by tree. On v2 it is the folder, for clone3, unless it is a command's */
    int knobs[KNOB_COUNT], figures[FIGURE_COUNT];
    /* On v1, eventfds that count the times that memory ran out. For a command on v2, its session's memory.events. */
    int oom_events[OOM_SCOPE_COUNT];
    struct cgroup_switches switches;
};

/* NULL if that version has no such file. */
const char *cgroup_knob_file(const struct cgroup_place *place, enum cgroup_knob knob, enum cgroup_role *role);
bool cgroup_knob_may_be_absent(enum cgroup_knob knob);

/* The file that a process writes "0" to, in order to join. */
const char *cgroup_entry_file(const struct cgroup_place *place);

/* `files` starts as all -1. On failure `step` says what was being done, and errno why. */
int cgroup_files_create(const struct cgroup_place *place, enum sandbox_kind kind, struct cgroup_files *files,
                        char step[CGROUP_STEP_BYTES]);
