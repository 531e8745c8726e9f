#include "daemon/core/command/command.h"

#include "daemon/core/command/task.h"
#include "daemon/core/sandbox/measured.h"
#include "proto/messages/session.h"

#define STOP_GRACE_MS 1000 /* for the supervisor to kill the workload and report */
#define SIZES_MAX_BYTES (256 * KIB)
#define FLUSH_MS 10000

/* What comes with an event. */
struct cause {
    const struct error *error;
    enum killer by;
    const union report *report;
    size_t report_size;
    bool waited;
};

/* Each returns the event that follows from it at once. The two ends return none, since the command may be gone. */
typedef enum command_event action(struct command *command, const struct cause *cause);

static enum command_event prepare(struct command *command, const struct cause *cause)
{
    const struct admitted *admitted = &command->admitted;

    sandbox_prepare(command->sandbox, admitted->principal.key_id, &admitted->request.scope, &admitted->limits,
                    cause->waited);
    return ON_NOTHING;
}

void command_explain_stop(enum killer by, const char *what, struct error *error)
{
    if (by == KILLER_SHUTDOWN)
        error_set(error, REASON_SHUTTING_DOWN,
                  "the daemon shut down before the %s started; send the request again once it is back", what);
    else if (by == KILLER_REVOCATION)
        error_set(error, REASON_REVOKED, "the key or its grant was withdrawn before the %s started; ask the operator",
                  what);
    else
        error_set(error, REASON_CANCELLED, "the %s cancelled the %s before it started", killer_names[by], what);
}

static enum command_event refuse(struct command *command, const struct cause *cause)
{
    struct error error;

    if (cause->error)
        error = *cause->error;
    else
        command_explain_stop(cause->by, "run", &error);
    command->owner->refused(command->context, &error);
    return ON_NOTHING;
}

static enum command_event release(struct command *command, UNUSED const struct cause *cause)
{
    struct task *task = &command->admitted.request.task;
    struct sandbox *sandbox = command->sandbox;
    struct event_base *base = sandbox->source->base;

    command->released_us = command->clock_started_us = task_release(command->sent, sandbox, &command->task);
    command->writing_files = task_has_files(task);
    if (command->writing_files)
        sandbox_kill_in(sandbox, FILES_FREE_WALL_MS + command->admitted.limits.of[LIMIT_WALL_MS] + BACKSTOP_MS);
    if (task->stream_output || task->stream_stdin)
        command->sink.calls->started(command->sink.context);
    feeder_start(&command->input.feeder, base, fd_release(&sandbox->ends[HANDOVER_STDIN]));
    output_start(&command->output, base, fd_release(&sandbox->ends[HANDOVER_STDOUT]),
                 fd_release(&sandbox->ends[HANDOVER_STDERR]));
    if (!command->writing_files && command->released_us > sandbox->checked_us + RELEASE_MS * 1000ULL)
        sandbox_kill_in(sandbox, command->admitted.limits.of[LIMIT_WALL_MS] + BACKSTOP_MS);
    timestamp_now(command->released_at);
    /* Now, while the program starts, rather than when its client is waiting. */
    command->controls = sandbox_controls(sandbox);
    command->owner->released(command->context);
    return ON_NOTHING;
}

static enum command_event hurry(struct command *command, UNUSED const struct cause *cause)
{
    sandbox_kill_in(command->sandbox, STOP_GRACE_MS);
    return ON_NOTHING;
}

static enum command_event ask_to_stop(struct command *command, const struct cause *cause)
{
    const uint32_t stop = MESSAGE_STOP;

    command->stopped_by = cause->by;
    sandbox_send(command->sandbox, &stop, sizeof stop);
    return hurry(command, cause);
}

static enum command_event kill_sandbox(struct command *command, UNUSED const struct cause *cause)
{
    sandbox_ignore_reports(command->sandbox);
    sandbox_kill(command->sandbox);
    return ON_NOTHING;
}

static enum command_event collect(struct command *command, const struct cause *cause)
{
    command->verdict = cause->report->verdict;
    sandbox_kill_in(command->sandbox, COLLECT_MS);
    return ON_NOTHING;
}

static enum command_event take_file_report(struct command *command, const struct cause *cause)
{
    if (collected_take(&command->collected, &command->admitted.limits, cause->report, cause->report_size) < 0)
        return ON_BAD_REPORT;
    return cause->report->type == MESSAGE_DONE ? ON_FILES_END : ON_NOTHING;
}

static enum command_event flush(struct command *command, const struct cause *cause)
{
    if (cause->report && cause->report->type == MESSAGE_VERDICT)
        command->verdict = cause->report->verdict;
    sandbox_ignore_reports(command->sandbox);
    if (output_is_over(&command->output))
        return ON_OUTPUT_END;
    output_flush(&command->output);
    timer_start(command->flush_timeout, FLUSH_MS);
    return ON_NOTHING;
}

static enum command_event settle(struct command *command, UNUSED const struct cause *cause)
{
    /* A session's command that has passed its output limit may have ended by itself, and left other processes. */
    bool may_have_left_some =
        command->sandbox->session && command->output.overflowed && command->sandbox->gone.type == 0;

    if (!may_have_left_some && !sandbox_helpers_may_live(command->sandbox))
        return ON_GONE;
    output_close(&command->output);
    sandbox_kill(command->sandbox);
    return ON_NOTHING;
}

static enum command_event finish(struct command *command, UNUSED const struct cause *cause)
{
    command->owner->finished(command->context);
    return ON_NOTHING;
}

static action *const actions[COMMAND_ACTION_COUNT] = {
    [DO_PREPARE] = prepare,   [DO_REFUSE] = refuse,   [DO_RELEASE] = release, [DO_ASK_TO_STOP] = ask_to_stop,
    [DO_KILL] = kill_sandbox, [DO_COLLECT] = collect, [DO_HURRY] = hurry,     [DO_TAKE_FILE_REPORT] = take_file_report,
    [DO_FLUSH] = flush,       [DO_SETTLE] = settle,   [DO_FINISH] = finish,
};

static void handle(struct command *command, enum command_event event, struct cause cause)
{
    while (event != ON_NOTHING) {
        struct transition transition = command_transition(command->state, event);
        command->state = transition.next;
        event = transition.action == DO_NOTHING ? ON_NOTHING : actions[transition.action](command, &cause);
    }
}

static void on_refused(void *command, const struct error *error)
{
    command_refuse(command, error);
}

static void on_checked(void *context)
{
    struct command *command = context;
    struct error error;

    int status = command->owner->may_release(command->context, &error);

    if (status < 0)
        command_refuse(command, &error);
    else if (status == RELEASE_LATER)
        sandbox_kill_in(command->sandbox, COLLECT_MS);
    else
        handle(command, ON_RELEASE, (struct cause){ 0 });
}

bool command_can_be_released(const struct command *command)
{
    return command->sandbox->reports && command->sandbox->gone.type == 0;
}

void command_release(struct command *command)
{
    sandbox_kill_in(command->sandbox, RELEASE_MS + command->admitted.limits.of[LIMIT_WALL_MS] + BACKSTOP_MS);
    handle(command, ON_RELEASE, (struct cause){ 0 });
}

static enum command_event event_of_report(const union report *report)
{
    switch (report ? report->type : 0) {
    case MESSAGE_VERDICT:
        return report->verdict.files_follow ? ON_VERDICT_WITH_FILES : ON_VERDICT;
    case MESSAGE_ENTRY:
    case MESSAGE_DATA:
    case MESSAGE_DONE:
        return ON_FILE_REPORT;
    default:
        return ON_BAD_REPORT;
    }
}

/* Takes back what the files did not need of their time. After a stop, the kill is nearer already. */
static void on_files_written(struct command *command)
{
    command->writing_files = false;
    command->clock_started_us = MIN(monotonic_us(), command->released_us + FILES_FREE_WALL_MS * 1000ULL);
    if (command->state == COMMAND_RUNNING && monotonic_us() < command->released_us + FILES_FREE_WALL_MS * 1000ULL)
        sandbox_kill_in(command->sandbox, command->admitted.limits.of[LIMIT_WALL_MS] + BACKSTOP_MS);
}

static void on_report(void *context, const union report *report, size_t size)
{
    struct command *command = context;

    if (report && report->type == MESSAGE_FILES_WRITTEN && command->writing_files)
        on_files_written(command);
    else
        handle(command, event_of_report(report), (struct cause){ .report = report, .report_size = size });
}

static void on_gone(void *command)
{
    handle(command, ON_GONE, (struct cause){ 0 });
}

static void on_output_over(void *context)
{
    struct command *command = context;

    handle(command, command->output.overflowed ? ON_OUTPUT_LIMIT : ON_OUTPUT_END,
           (struct cause){ .by = KILLER_DAEMON });
}

static void on_flush_timeout(EVENT_ARGUMENTS(context))
{
    handle(context, ON_FLUSH_TIMEOUT, (struct cause){ 0 });
}

void command_init(struct command *command, const struct admitted *admitted, struct sink sink,
                  const struct command_owner *owner, void *context)
{
    struct task *task = &command->admitted.request.task;

    *command = (struct command){ *admitted, &command->admitted.request.scope, task, sink, owner, context };
    command->output = (struct output){ &command->sink,
                                       task->stream_output,
                                       admitted->limits.of[LIMIT_OUTPUT_BYTES],
                                       admitted->limits.of[LIMIT_STDERR_BYTES],
                                       on_output_over,
                                       command };
    feeder_init(&command->task, NULL, NULL);
    input_init(&command->input, &command->sink, task, &admitted->stdin_digest);
}

void command_clear(struct command *command)
{
    event_drop(&command->flush_timeout);
    json_object_put(command->controls);
    feeder_clear(&command->task);
    input_clear(&command->input);
    output_clear(&command->output);
    collected_clear(&command->collected);
    request_clear(&command->admitted.request);
}

void command_start(struct command *command, struct sandbox *sandbox, bool waited)
{
    static const struct sandbox_listener listener = { NULL, on_refused, on_checked, on_report, on_gone };

    command->sandbox = sandbox;
    command->flush_timeout = must(evtimer_new(sandbox->source->base, on_flush_timeout, command));
    sandbox_adopt(sandbox, &listener, command);
    handle(command, ON_START, (struct cause){ .waited = waited });
}

void command_refuse(struct command *command, const struct error *error)
{
    handle(command, ON_REFUSAL, (struct cause){ .error = error });
}

void command_stop(struct command *command, enum killer by)
{
    handle(command, ON_STOP, (struct cause){ .by = by });
}

void command_signal(struct command *command, int signal)
{
    const struct command_signal message = { MESSAGE_SIGNAL, signal };

    if (command->state == COMMAND_RUNNING)
        sandbox_send(command->sandbox, &message, sizeof message);
}

/* A terminal that does not take its sizes gets no more of them. */
void command_resize(struct command *command, struct terminal_size size)
{
    struct feeder *feeder = &command->task;

    command->admitted.request.task.terminal = size;
    if (!state_is_released(command->state) || feeder->broken ||
        evbuffer_get_length(feeder->queue) > command->admitted.payload_bytes + SIZES_MAX_BYTES)
        return;
    feeder_add(feeder, &size, sizeof size);
    feeder_push(feeder);
}

uint64_t command_pid(const struct command *command)
{
    return state_is_released(command->state)
               ? measured_number(command->sandbox->measured, CONTROL_NAMESPACES, "workload_pid")
               : 0;
}
