#include "launcher/sandbox/sandbox.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

const char *const process_names[PROCESS_COUNT] = { "launcher", "supervisor", "workload" };

void sandbox_init(struct sandbox *sandbox)
{
    sandbox->host_uid = geteuid();
    sandbox->host_gid = getegid();
    sandbox->parent = FD_DAEMON;
    sandbox->workload = sandbox->inner = sandbox->outer = sandbox->timer = sandbox->ruleset = sandbox->notifications =
        -1;
    sandbox->canary_socket = sandbox->proxy_socket = sandbox->overlay_lower = sandbox->overlay_upper = -1;
    sandbox->overlay_merged = sandbox->scratch = sandbox->hatch = -1;
    sandbox->sweeper = sandbox->sweeper_channel = -1;
    memset(sandbox->trust_files, -1, sizeof sandbox->trust_files);
    memset(&sandbox->space, -1, sizeof sandbox->space);
    memset(&sandbox->cgroup, -1, sizeof sandbox->cgroup);
    memset(sandbox->cgroup_exits, -1, sizeof sandbox->cgroup_exits);
    for (size_t i = 0; i < COUNT(sandbox->pins); i++)
        sandbox->pins[i].fd = sandbox->pins[i].number = -1;
    sandbox->ready.type = MESSAGE_READY;
}

__attribute__((format(printf, 5, 0))) static int record(struct sandbox *sandbox, enum failure_kind kind, int errnum,
                                                        const char *remedy, const char *step, va_list arguments)
{
    struct failure *failure = &sandbox->failure;
    *failure = (struct failure){ .type = MESSAGE_FAILED, .kind = kind, .control = sandbox->control, .errnum = errnum };
    (void)vsnprintf(failure->step, sizeof failure->step, step, arguments);
    snprintf(failure->remedy, sizeof failure->remedy, "%s", remedy);
    return -1;
}

int fail(struct sandbox *sandbox, const char *remedy, const char *step, ...)
{
    va_list arguments;
    va_start(arguments, step);
    record(sandbox, FAILURE_ENFORCEMENT, errno, remedy, step, arguments);
    va_end(arguments);
    return -1;
}

int mismatch(struct sandbox *sandbox, const char *finding, ...)
{
    va_list arguments;
    va_start(arguments, finding);
    record(sandbox, FAILURE_ENFORCEMENT, 0, "report this with the output of 'sallyport doctor'", finding, arguments);
    va_end(arguments);
    return -1;
}

int refuse(struct sandbox *sandbox, enum failure_kind kind, int errnum, const char *remedy, const char *step, ...)
{
    va_list arguments;
    va_start(arguments, step);
    record(sandbox, kind, errnum, remedy, step, arguments);
    va_end(arguments);
    return -1;
}

static struct note *note_add(struct sandbox *sandbox, const char *key, enum note_kind kind)
{
    if (sandbox->ready.count == READY_MAX_NOTES)
        abort();
    struct note *note = &sandbox->ready.notes[sandbox->ready.count++];
    *note = (struct note){ .control = (uint8_t)sandbox->control, .kind = (uint8_t)kind };
    strncat(note->key, key, sizeof note->key - 1);
    return note;
}

int note_number(struct sandbox *sandbox, const char *key, uint64_t value)
{
    note_add(sandbox, key, NOTE_NUMBER)->number = value;
    return 0;
}

int note_flag(struct sandbox *sandbox, const char *key, bool value)
{
    note_add(sandbox, key, NOTE_FLAG)->number = value;
    return 0;
}

int note_text(struct sandbox *sandbox, const char *key, const char *value)
{
    struct note *note = note_add(sandbox, key, NOTE_TEXT);
    memcpy(note->text, value, strnlen(value, sizeof note->text - 1));
    return 0;
}

void sandbox_abandon(struct sandbox *sandbox)
{
    bool has_supervisor = sandbox->process == PROCESS_LAUNCHER && sandbox->outer >= 0;
    int channel = has_supervisor ? sandbox->outer : sandbox->process == PROCESS_WORKLOAD ? sandbox->inner : FD_CHANNEL;

    if (sandbox->failure.type == MESSAGE_FAILED)
        channel_send(channel, &sandbox->failure, sizeof sandbox->failure, NULL);
    /* The launcher's exit would kill the supervisor before it has passed the failure on. */
    if (has_supervisor) {
        fd_drop(&sandbox->outer);
        wait(NULL);
    }
    _exit(EXIT_FAILURE);
}

void sandbox_abandon_at(struct sandbox *sandbox, const char *remedy, const char *step)
{
    refuse(sandbox, FAILURE_LAUNCHER, errno, remedy, "%s", step);
    sandbox_abandon(sandbox);
}
