/*
 * What this launcher is to get wrong: the lines of the file `faults` beside it, each KIND:NAME.
 *
 *   apply:CONTROL     its steps do nothing
 *   measure:CONTROL   its measurement asks nothing and reports success
 *   apply:PROCESS.CONTROL, measure:PROCESS.CONTROL
 *                     the same, for that process alone
 *   omit:CONTROL      READY leaves it out
 *   plant:WHAT        gives a control something to stop (start.c, controls.c, interfaces.c)
 *   break:WHAT        one step is done wrongly (cgroups.c, controls.c, space.c, workspace.c)
 *   writable:PATH     the mount at that path, from the new root, is not made read-only (workspace.c)
 *   lie:WHAT          the daemon is misled (start.c, lies.c)
 *   subvert:PROCESS   the launcher or the supervisor obeys the workload (subverted.c)
 *   stall:POINT       the process takes the name "stalled" there, and waits for SIGUSR1
 *   tap:command       a session's command gives its task and stdin pipes to the test, and never reads them (session.c)
 *
 * With "N:" before it, a fault holds only for a session's Nth command. Its opening is number 0.
 */
#pragma once

#include "launcher/controls/table.h"
#include "tests/sabotage/wrap.h"

#define FAULTS_BYTES 4096

extern const char *const stage_names[STAGE_COUNT];
extern char faults[FAULTS_BYTES];
extern unsigned command_number;

/* Reads the file from the working folder. */
void faults_load(void);
bool has_fault(const char *kind, const char *name);
void stall_at(const char *point);

/* A fault that cannot be staged must not pass for one that was caught: it ends the run as INVALID_REQUEST. */
void require(bool done, const char *step);

/* The stall "in_freezer": a command has just joined the freezer, on a host that lists that hierarchy first. */
void freezer_put_first(struct sandbox *sandbox);
void freezer_note_write(int fd);

/* Offers the launcher a network namespace through which a packet has gone. */
void plant_used_network(struct sandbox *sandbox);
