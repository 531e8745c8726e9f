/* One task, released into a sandbox on a principal's authority. Whoever owns it supplies the sandbox. */
#pragma once

#include "daemon/core/admission/admit.h"
#include "daemon/core/command/collected.h"
#include "daemon/core/command/input.h"
#include "daemon/core/command/output.h"
#include "daemon/core/command/state.h"
#include "daemon/core/sandbox/sandbox.h"
#include "proto/base/timestamp.h"

#define RELEASE_LATER 1

struct command_owner {
    /* Its sandbox has passed the check. An error here refuses the command, and RELEASE_LATER has it wait. */
    int (*may_release)(void *context, struct error *error);
    void (*released)(void *context);
    /* One of these comes last, and may free the command. Passing the answer to the sink is up to the owner. */
    void (*refused)(void *context, const struct error *error);
    void (*finished)(void *context);
};

struct command {
    struct admitted admitted;  /* its id, principal, task and limits */
    const struct scope *scope; /* its own, or its session's */
    struct task *sent;         /* its own, or that of the program which does its job */
    struct sink sink;
    const struct command_owner *owner;
    void *context;

    enum command_state state; /* only handle() in command.c assigns it */
    struct sandbox *sandbox;  /* borrowed, from the start on */
    struct feeder task;
    struct input input;
    struct output output;
    struct event *flush_timeout;

    uint64_t released_us;
    uint64_t clock_started_us; /* later, if the task had files to write */
    bool writing_files;
    char released_at[TIMESTAMP_BYTES];
    struct json_object *controls; /* for the result */
    enum killer stopped_by;       /* who asked for the stop, if anyone */
    struct verdict verdict;       /* its type is 0 until one has come */
    struct collected collected;
};

/* Takes `admitted->request`. The command is then queued. */
void command_init(struct command *command, const struct admitted *admitted, struct sink sink,
                  const struct command_owner *owner, void *context);
void command_clear(struct command *command);

/* Each of these may end the command. `waited` says that the sandbox was built before the command came. */
void command_start(struct command *command, struct sandbox *sandbox, bool waited);
void command_release(struct command *command); /* after RELEASE_LATER */
void command_refuse(struct command *command, const struct error *error);
void command_stop(struct command *command, enum killer by);

/* After RELEASE_LATER: whether its sandbox is still there. */
bool command_can_be_released(const struct command *command);

/* Why something that had not started, a "run" or a "session", is refused when it is stopped. */
void command_explain_stop(enum killer by, const char *what, struct error *error);

/* For a released command of a session. */
void command_signal(struct command *command, int signal);

/* For a command that has a terminal. */
void command_resize(struct command *command, struct terminal_size size);

/* Of its first process, as the sandbox numbers it. 0 until it is released. */
uint64_t command_pid(const struct command *command);
