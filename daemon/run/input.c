/* The workload's stdin: what the task holds, then what the client streams. */
#include "daemon/run/run.h"
#include "daemon/run/scheduler.h"

static int refuse_closed(struct error *error, const char *why)
{
    return error_set(error, REASON_STDIN_CLOSED, "the run's stdin is closed: %s", why);
}

static void answer_closed(struct run *run, const char *why)
{
    struct error error;

    refuse_closed(&error, why);
    reply_refusal(&run->input_call, &error);
}

static void on_settled(void *context)
{
    struct run *run = context;

    if (run->input_call.id && run->input.broken)
        answer_closed(run, "the program closed it");
    else if (run->input_call.id)
        reply_result(&run->input_call, must(json_object_new_object()));
}

void input_init(struct run *run)
{
    struct task *task = &run->admitted.request.task;

    feeder_init(&run->input, on_settled, run);
    digest_add(&run->input_digest, task->input.data, task->input.size);
    feeder_add(&run->input, task->input.data, task->input.size);
    free(task->input.data);
    task->input.data = NULL;
    run->input.ending = !task->stream_stdin;
}

int input_offer(struct run *run, const struct call *call, const struct bytes *data, bool eof, struct error *error)
{
    if (!run->admitted.request.task.stream_stdin)
        return refuse_closed(error, "the signed task does not set stream_stdin");
    if (run->input.ending || run->input.broken)
        return refuse_closed(error, run->input.broken ? "the program closed it" : "eof was sent");
    if (run->input_call.id)
        return error_invalid(error, "a stdin call for this run is still outstanding; wait for its answer");
    if (run->state == RUN_QUEUED && scheduler_charge(run, data->size, error) < 0)
        return -1;
    run->input_call = call_keep(call);
    run->input.ending = eof;
    digest_add(&run->input_digest, data->data, data->size);
    feeder_add(&run->input, data->data, data->size);
    feeder_push(&run->input);
    return 0;
}

void input_end(struct run *run)
{
    run->input.ending = true;
    feeder_push(&run->input);
}

void input_clear(struct run *run)
{
    if (run->input_call.id)
        answer_closed(run, "the run has ended");
    feeder_clear(&run->input);
}
