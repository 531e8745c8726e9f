/* A command's life, from the queue to its one answer, as one table. command.c carries out the actions. */
#pragma once

#include "proto/base/util.h"

enum command_state {
    COMMAND_QUEUED,
    COMMAND_STARTING,           /* its sandbox is being built and measured; the task has not left the core */
    COMMAND_REFUSED,            /* an end: nothing has run */
    COMMAND_RUNNING,            /* released, as in every state below */
    COMMAND_STOPPING,           /* the supervisor has been told to stop it */
    COMMAND_KILLING,            /* the supervisor is no longer believed, and the monitor is killing it */
    COMMAND_COLLECTING,         /* the verdict is in, and files follow */
    COMMAND_COLLECTING_STOPPED, /* the same after a stop, so that another stop changes nothing */
    COMMAND_FLUSHING,           /* its processes are dead, and the launcher is handing on the last output */
    COMMAND_SETTLING,           /* the output is complete, and the proxy's counts are not yet final */
    COMMAND_FINISHED,           /* an end: there is a result */
    COMMAND_STATE_COUNT
};

enum command_event {
    ON_NOTHING,
    ON_START,   /* it has a place and a sandbox */
    ON_REFUSAL, /* by the queue, the monitor or the audit log */
    ON_RELEASE, /* the monitor's check has passed, and the release is on record */
    ON_STOP,    /* by a client, an operator, a revocation or shutdown */
    ON_OUTPUT_LIMIT,
    ON_OUTPUT_END,
    ON_VERDICT,
    ON_VERDICT_WITH_FILES,
    ON_FILE_REPORT,
    ON_FILES_END,
    ON_BAD_REPORT, /* malformed or unexpected, or the supervisor has hung up */
    ON_GONE,       /* the monitor has seen every process dead */
    ON_FLUSH_TIMEOUT,
    COMMAND_EVENT_COUNT
};

enum command_action {
    DO_NOTHING,
    DO_PREPARE,
    DO_REFUSE,
    DO_RELEASE,
    DO_ASK_TO_STOP, /* with a kill 1 s later */
    DO_KILL,
    DO_COLLECT, /* with a kill 30 s later */
    DO_HURRY,   /* brings that kill forward to 1 s from now */
    DO_TAKE_FILE_REPORT,
    DO_FLUSH, /* for 10 s at most */
    DO_SETTLE,
    DO_FINISH,
    COMMAND_ACTION_COUNT
};

struct transition {
    enum command_state next;
    enum command_action action;
};

/* An event that the table does not list for a state changes nothing. */
struct transition command_transition(enum command_state state, enum command_event event);

static inline bool state_is_released(enum command_state state)
{
    return state >= COMMAND_RUNNING;
}

/* As `status` shows it. */
const char *state_name(enum command_state state);
