#include "client/cli/batch/runner.h"

#include "client/cli/base/fields.h"
#include "client/cli/base/interrupt.h"
#include "client/cli/batch/entry.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/print/terminal.h"
#include "client/cli/results/explain.h"
#include "client/cli/rpc/slips.h"
#include "client/cli/runs/dispatcher.h"

#include <inttypes.h>
#include <sys/stat.h>

#define HELD_MAX_BYTES (32 * MIB) /* of the lines that are not answered yet */
#define EXIT_SOME_ERRORS 1

struct runner {
    struct batch *batch;
    struct dispatcher dispatcher;
    struct lines lines;
    struct slips slips;
    uint64_t previous; /* the number of the last line that was not blank */
    size_t held_bytes;
    bool input_is_done, input_failed, shares_terminal;
    struct error error; /* with input_failed */
    int write_error;
};

struct line_job {
    struct job job;
    uint64_t number;
    size_t size;
    struct json_object *id;
};

static int cannot_read(const struct batch *batch, struct error *error)
{
    return error_invalid(error, "%s: %s", batch->input_label, strerror(errno));
}

int batch_survey(struct batch *batch, struct error *error)
{
    auto_lines struct lines lines = LINES_OF(batch->input, MESSAGE_MAX_BYTES);
    off_t start = lseek(batch->input, 0, SEEK_CUR);
    uint64_t previous = 0;
    struct stat info;
    struct line line;
    int found;

    if (fstat(batch->input, &info) < 0 || !S_ISREG(info.st_mode) ||
        !(batch->progress.has_bar || batch->earlier.last_line))
        return 0;
    for (; (found = lines_wait(&lines, &line)) > 0; previous = lines.number) {
        auto_entry struct entry entry = { 0 };
        batch->progress.total++;
        if (previous >= batch->earlier.last_line)
            continue;
        entry_parse(&line, &entry);
        if (earlier_find(&batch->earlier, previous, lines.number, entry.id, error) < 0)
            return -1;
    }
    if (found < 0 || lseek(batch->input, start, SEEK_SET) < 0)
        return cannot_read(batch, error);
    return earlier_check_end(&batch->earlier, previous, error);
}

static void answer(struct runner *runner, uint64_t number, struct json_object *id, struct json_object *result,
                   struct json_object *refusal)
{
    auto_json struct json_object *line = must(json_object_new_object());

    if (runner->write_error) /* whatever followed a torn line would be joined to it */
        return;
    put_integer(line, "line", (int64_t)number);
    put_field(line, "id", json_object_get(id));
    put_field(line, refusal ? "error" : "result", json_object_get(refusal ? refusal : result));
    if (runner->shares_terminal)
        progress_erase(&runner->batch->progress);
    if (write_json(runner->batch->output, line) < 0)
        runner->write_error = errno;
    else
        progress_add(&runner->batch->progress, result, refusal);
}

static void on_end(void *owner, struct job *job, struct json_object *result, struct json_object *refusal)
{
    struct line_job *ended = (struct line_job *)job;
    struct runner *runner = owner;

    /* What we cut short ourselves stays unanswered, for --resume to run. */
    if (!job->cancelled || (result && !has_text(result, "outcome", "cancelled")))
        answer(runner, ended->number, ended->id, result, refusal);
    runner->held_bytes -= ended->size;
    json_object_put(ended->id);
    free(ended);
}

static void start_entry(struct runner *runner, struct entry *entry, size_t size)
{
    for (struct error warning; slips_next(&runner->slips, entry->request, &warning);) {
        progress_erase(&runner->batch->progress);
        say("warning: line %" PRIu64 ", and any like it: %s", runner->lines.number, warning.message);
    }
    if (entry->request)
        request_add_defaults(entry->request, runner->batch->defaults);
    if (!entry->request ||
        client_check_scope(runner->dispatcher.client, get_field(entry->request, "scope"), &entry->error) < 0) {
        auto_json struct json_object *refusal = refusal_of_error(&entry->error);
        answer(runner, runner->lines.number, entry->id, NULL, refusal);
        return;
    }
    struct line_job *job = must(malloc(sizeof *job));
    *job = (struct line_job){
        .job.request = json_object_get(entry->request),
        .number = runner->lines.number,
        .size = size,
        .id = json_object_get(entry->id),
    };
    runner->held_bytes += size;
    dispatcher_submit(&runner->dispatcher, &job->job);
}

static void take_line(struct runner *runner, const struct line *line)
{
    struct batch *batch = runner->batch;
    auto_entry struct entry entry = { 0 };

    entry_parse(line, &entry);
    int earlier = earlier_find(&batch->earlier, runner->previous, runner->lines.number, entry.id, &runner->error);
    runner->previous = runner->lines.number;
    if (earlier < 0) {
        runner->input_is_done = runner->input_failed = true;
    } else if (earlier == ANSWER_ERROR || earlier == ANSWER_RESULT) {
        batch->progress.skipped++;
        batch->progress.skipped_errors += earlier == ANSWER_ERROR;
    } else {
        start_entry(runner, &entry, line->text ? line->size : 0);
    }
}

static bool must_stop(const struct runner *runner)
{
    return interrupt_signal() || runner->write_error || runner->dispatcher.unreachable;
}

/* Takes the lines that there is room for, and returns whether more should be read. */
static bool take_lines(struct runner *runner)
{
    struct line line;

    while (!runner->input_is_done && !must_stop(runner) && TAILQ_EMPTY(&runner->dispatcher.waiting) &&
           runner->held_bytes < HELD_MAX_BYTES) {
        if (lines_next(&runner->lines, &line)) {
            take_line(runner, &line);
        } else if (runner->lines.ended) {
            runner->input_is_done = true;
            runner->input_failed = earlier_check_end(&runner->batch->earlier, runner->previous, &runner->error) < 0;
        } else {
            return true;
        }
    }
    return false;
}

/* Returns whether it came to the end of the input and of its runs. */
static bool pump(struct runner *runner)
{
    struct progress *progress = &runner->batch->progress;

    for (;;) {
        struct pollfd watched[] = { { 0 }, { .fd = take_lines(runner) ? runner->lines.fd : -1, .events = POLLIN } };
        if (must_stop(runner))
            return false;
        if (runner->input_is_done && runner->dispatcher.in_flight_count == 0 &&
            TAILQ_EMPTY(&runner->dispatcher.waiting))
            return true;
        progress_draw(progress);
        dispatcher_turn(&runner->dispatcher, watched, COUNT(watched), progress->has_bar ? BAR_INTERVAL_MS : NO_TIMEOUT);
        if (watched[1].revents && lines_read(&runner->lines) < 0) {
            cannot_read(runner->batch, &runner->error);
            runner->input_is_done = runner->input_failed = true;
        }
    }
}

int batch_run(struct batch *batch, struct client *client)
{
    struct runner runner = {
        .batch = batch,
        .dispatcher = { .client = client, .granted = batch->granted, .owner = &runner, .on_end = on_end },
        .lines = LINES_OF(batch->input, MESSAGE_MAX_BYTES),
        .shares_terminal = isatty(batch->output),
    };

    batch->progress.has_bar &= !isatty(batch->input); /* it would be drawn over the typing */
    interrupt_catch();
    dispatcher_start(&runner.dispatcher, batch->jobs);
    bool finished = pump(&runner);
    dispatcher_stop(&runner.dispatcher);
    lines_clear(&runner.lines);

    progress_erase(&batch->progress);
    if (runner.write_error != EPIPE)
        progress_summarize(&batch->progress);
    if (runner.write_error)
        return output_failed(runner.write_error);
    if (runner.input_failed)
        return fail(&runner.error);
    if (finished)
        return batch->progress.errors + batch->progress.skipped_errors > 0 ? EXIT_SOME_ERRORS : 0;
    if (runner.dispatcher.unreachable)
        fail(&runner.dispatcher.trouble);
    say("stopped early; --resume runs the lines that have no answer");
    return interrupt_signal() ? 128 + interrupt_signal() : EXIT_OURS;
}
