#include "daemon/core/command/state.h"

// clang-format off
static const struct row {
    enum command_state state;
    enum command_event event;
    enum command_state next;
    enum command_action action;
} table[] = {
    { COMMAND_QUEUED,             ON_START,              COMMAND_STARTING,           DO_PREPARE },
    { COMMAND_QUEUED,             ON_REFUSAL,            COMMAND_REFUSED,            DO_REFUSE },
    { COMMAND_QUEUED,             ON_STOP,               COMMAND_REFUSED,            DO_REFUSE },

    { COMMAND_STARTING,           ON_RELEASE,            COMMAND_RUNNING,            DO_RELEASE },
    { COMMAND_STARTING,           ON_REFUSAL,            COMMAND_REFUSED,            DO_REFUSE },
    { COMMAND_STARTING,           ON_STOP,               COMMAND_REFUSED,            DO_REFUSE },

    { COMMAND_RUNNING,            ON_VERDICT,            COMMAND_FLUSHING,           DO_FLUSH },
    { COMMAND_RUNNING,            ON_VERDICT_WITH_FILES, COMMAND_COLLECTING,         DO_COLLECT },
    { COMMAND_RUNNING,            ON_STOP,               COMMAND_STOPPING,           DO_ASK_TO_STOP },
    { COMMAND_RUNNING,            ON_OUTPUT_LIMIT,       COMMAND_STOPPING,           DO_ASK_TO_STOP },
    { COMMAND_RUNNING,            ON_FILE_REPORT,        COMMAND_KILLING,            DO_KILL },
    { COMMAND_RUNNING,            ON_BAD_REPORT,         COMMAND_KILLING,            DO_KILL },
    { COMMAND_RUNNING,            ON_GONE,               COMMAND_FLUSHING,           DO_FLUSH },

    { COMMAND_STOPPING,           ON_VERDICT,            COMMAND_FLUSHING,           DO_FLUSH },
    { COMMAND_STOPPING,           ON_VERDICT_WITH_FILES, COMMAND_COLLECTING_STOPPED, DO_COLLECT },
    { COMMAND_STOPPING,           ON_FILE_REPORT,        COMMAND_KILLING,            DO_KILL },
    { COMMAND_STOPPING,           ON_BAD_REPORT,         COMMAND_KILLING,            DO_KILL },
    { COMMAND_STOPPING,           ON_GONE,               COMMAND_FLUSHING,           DO_FLUSH },

    { COMMAND_KILLING,            ON_GONE,               COMMAND_FLUSHING,           DO_FLUSH },

    { COMMAND_COLLECTING,         ON_FILE_REPORT,        COMMAND_COLLECTING,         DO_TAKE_FILE_REPORT },
    { COMMAND_COLLECTING,         ON_FILES_END,          COMMAND_FLUSHING,           DO_FLUSH },
    { COMMAND_COLLECTING,         ON_STOP,               COMMAND_COLLECTING_STOPPED, DO_HURRY },
    { COMMAND_COLLECTING,         ON_VERDICT,            COMMAND_KILLING,            DO_KILL },
    { COMMAND_COLLECTING,         ON_VERDICT_WITH_FILES, COMMAND_KILLING,            DO_KILL },
    { COMMAND_COLLECTING,         ON_BAD_REPORT,         COMMAND_KILLING,            DO_KILL },
    { COMMAND_COLLECTING,         ON_GONE,               COMMAND_FLUSHING,           DO_FLUSH },

    { COMMAND_COLLECTING_STOPPED, ON_FILE_REPORT,        COMMAND_COLLECTING_STOPPED, DO_TAKE_FILE_REPORT },
    { COMMAND_COLLECTING_STOPPED, ON_FILES_END,          COMMAND_FLUSHING,           DO_FLUSH },
    { COMMAND_COLLECTING_STOPPED, ON_VERDICT,            COMMAND_KILLING,            DO_KILL },
    { COMMAND_COLLECTING_STOPPED, ON_VERDICT_WITH_FILES, COMMAND_KILLING,            DO_KILL },
    { COMMAND_COLLECTING_STOPPED, ON_BAD_REPORT,         COMMAND_KILLING,            DO_KILL },
    { COMMAND_COLLECTING_STOPPED, ON_GONE,               COMMAND_FLUSHING,           DO_FLUSH },

    { COMMAND_FLUSHING,           ON_OUTPUT_END,         COMMAND_SETTLING,           DO_SETTLE },
    { COMMAND_FLUSHING,           ON_OUTPUT_LIMIT,       COMMAND_SETTLING,           DO_SETTLE },
    { COMMAND_FLUSHING,           ON_FLUSH_TIMEOUT,      COMMAND_SETTLING,           DO_SETTLE },

    { COMMAND_SETTLING,           ON_GONE,               COMMAND_FINISHED,           DO_FINISH },
};
// clang-format on

struct transition command_transition(enum command_state state, enum command_event event)
{
    for (const struct row *row = table; row < table + COUNT(table); row++)
        if (row->state == state && row->event == event)
            return (struct transition){ row->next, row->action };
    return (struct transition){ state, DO_NOTHING };
}

const char *state_name(enum command_state state)
{
    static const char *const names[] = {
        [COMMAND_QUEUED] = "queued", [COMMAND_STARTING] = "starting", [COMMAND_RUNNING] = "running"
    };

    return state <= COMMAND_RUNNING ? names[state] : "stopping";
}
