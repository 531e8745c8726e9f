#include "client/cli/batch/flow.h"

#include "client/cli/batch/entry.h"
#include "client/cli/dispatcher.h"
#include "client/cli/explain.h"
#include "client/cli/fields.h"
#include "client/cli/interrupt.h"
#include "client/cli/request_flags.h"
#include "client/cli/terminal.h"

#include <sys/stat.h>

#define HELD_MAX_BYTES (32 * MIB) /* of the lines that are not answered yet */
#define EXIT_SOME_ERRORS 1

struct flow {
    struct batch *batch;
    struct dispatcher dispatcher;
    struct lines lines;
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

    if (fstat(batch->input, &info) < 0 || !S_ISREG(info.st_mode) || !(batch->tally.has_bar || batch->earlier.last_line))
        return 0;
    for (; (found = lines_wait(&lines, &line)) > 0; previous = lines.number) {
        auto_entry struct entry entry = { 0 };
        batch->tally.total++;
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

static void answer(struct flow *flow, uint64_t number, struct json_object *id, struct json_object *result,
                   struct json_object *refusal)
{
    auto_json struct json_object *line = must(json_object_new_object());

    if (flow->write_error) /* whatever followed a torn line would be joined to it */
        return;
    put_integer(line, "line", (int64_t)number);
    put_field(line, "id", json_object_get(id));
    put_field(line, refusal ? "error" : "result", json_object_get(refusal ? refusal : result));
    if (flow->shares_terminal)
        tally_erase(&flow->batch->tally);
    if (write_json(flow->batch->output, line) < 0)
        flow->write_error = errno;
    else
        tally_add(&flow->batch->tally, result, refusal);
}

static void on_end(void *owner, struct job *job, struct json_object *result, struct json_object *refusal)
{
    struct line_job *ended = (struct line_job *)job;
    struct flow *flow = owner;

    /* What we cut short ourselves stays unanswered, for --resume to run. */
    if (!job->cancelled || (result && !has_text(result, "outcome", "cancelled")))
        answer(flow, ended->number, ended->id, result, refusal);
    flow->held_bytes -= ended->size;
    json_object_put(ended->id);
    free(ended);
}

static void start_entry(struct flow *flow, struct entry *entry, size_t size)
{
    if (entry->request)
        request_add_defaults(entry->request, flow->batch->defaults);
    if (!entry->request ||
        session_check_scope(flow->dispatcher.session, get_field(entry->request, "scope"), &entry->error) < 0) {
        auto_json struct json_object *refusal = refusal_of_error(&entry->error);
        answer(flow, flow->lines.number, entry->id, NULL, refusal);
        return;
    }
    struct line_job *job = must(malloc(sizeof *job));
    *job = (struct line_job){
        .job.request = json_object_get(entry->request),
        .number = flow->lines.number,
        .size = size,
        .id = json_object_get(entry->id),
    };
    flow->held_bytes += size;
    dispatcher_submit(&flow->dispatcher, &job->job);
}

static void take_line(struct flow *flow, const struct line *line)
{
    struct batch *batch = flow->batch;
    auto_entry struct entry entry = { 0 };

    entry_parse(line, &entry);
    int earlier = earlier_find(&batch->earlier, flow->previous, flow->lines.number, entry.id, &flow->error);
    flow->previous = flow->lines.number;
    if (earlier < 0) {
        flow->input_is_done = flow->input_failed = true;
    } else if (earlier == ANSWER_ERROR || earlier == ANSWER_RESULT) {
        batch->tally.skipped++;
        batch->tally.skipped_errors += earlier == ANSWER_ERROR;
    } else {
        start_entry(flow, &entry, line->text ? line->size : 0);
    }
}

static bool must_stop(const struct flow *flow)
{
    return interrupt_signal() || flow->write_error || flow->dispatcher.unreachable;
}

/* Takes the lines that there is room for, and returns whether more should be read. */
static bool take_lines(struct flow *flow)
{
    struct line line;

    while (!flow->input_is_done && !must_stop(flow) && TAILQ_EMPTY(&flow->dispatcher.waiting) &&
           flow->held_bytes < HELD_MAX_BYTES) {
        if (lines_next(&flow->lines, &line)) {
            take_line(flow, &line);
        } else if (flow->lines.ended) {
            flow->input_is_done = true;
            flow->input_failed = earlier_check_end(&flow->batch->earlier, flow->previous, &flow->error) < 0;
        } else {
            return true;
        }
    }
    return false;
}

/* Returns whether it came to the end of the input and of its runs. */
static bool pump(struct flow *flow)
{
    struct tally *tally = &flow->batch->tally;

    for (;;) {
        struct pollfd watched[] = { { 0 }, { .fd = take_lines(flow) ? flow->lines.fd : -1, .events = POLLIN } };
        if (must_stop(flow))
            return false;
        if (flow->input_is_done && flow->dispatcher.in_flight_count == 0 && TAILQ_EMPTY(&flow->dispatcher.waiting))
            return true;
        tally_draw(tally);
        dispatcher_turn(&flow->dispatcher, watched, COUNT(watched), tally->has_bar ? BAR_INTERVAL_MS : NO_TIMEOUT);
        if (watched[1].revents && lines_read(&flow->lines) < 0) {
            cannot_read(flow->batch, &flow->error);
            flow->input_is_done = flow->input_failed = true;
        }
    }
}

int batch_flow(struct batch *batch, struct session *session)
{
    struct flow flow = {
        .batch = batch,
        .dispatcher = { .session = session, .granted = batch->granted, .owner = &flow, .on_end = on_end },
        .lines = LINES_OF(batch->input, MESSAGE_MAX_BYTES),
        .shares_terminal = isatty(batch->output),
    };

    batch->tally.has_bar &= !isatty(batch->input); /* it would be drawn over the typing */
    interrupt_catch();
    dispatcher_start(&flow.dispatcher, batch->jobs);
    bool finished = pump(&flow);
    dispatcher_stop(&flow.dispatcher);
    lines_clear(&flow.lines);

    tally_erase(&batch->tally);
    if (flow.write_error != EPIPE)
        tally_summarize(&batch->tally);
    if (flow.write_error)
        return output_failed(flow.write_error);
    if (flow.input_failed)
        return fail(&flow.error);
    if (finished)
        return batch->tally.errors + batch->tally.skipped_errors > 0 ? EXIT_SOME_ERRORS : 0;
    if (flow.dispatcher.unreachable)
        fail(&flow.dispatcher.trouble);
    say("stopped early; --resume runs the lines that have no answer");
    return interrupt_signal() ? 128 + interrupt_signal() : EXIT_OURS;
}
