/* The inner door: the task leaves the daemon here, and only after the daemon's own check. */
#include "daemon/audit/audit.h"
#include "daemon/network/proxy.h"
#include "daemon/run/measured.h"
#include "daemon/run/run.h"
#include "daemon/sandbox/inspect.h"

#include <stdio.h>

static size_t strings_size(const char *const *strings, size_t count)
{
    size_t size = 0;

    for (size_t i = 0; i < count; i++)
        size += strlen(strings[i]) + 1;
    return size;
}

static void add_strings(struct feeder *feeder, const char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        feeder_add(feeder, strings[i], strlen(strings[i]) + 1);
}

/* Frees each file as it is queued, so that a large one is not held twice. */
static void queue_task(struct feeder *feeder, struct task *task)
{
    const char *const *variables = (const char *const *)task->variables;
    const char *cwd = task->cwd ? task->cwd : "";
    struct task_header header = {
        .arg_count = (uint32_t)task->arg_count,
        .variable_count = (uint32_t)task->variable_count,
        .file_count = (uint32_t)task->file_count,
        .string_bytes = (uint32_t)(strings_size(&cwd, 1) + strings_size(task->args, task->arg_count) +
                                   strings_size(variables, task->variable_count)),
    };

    feeder_add(feeder, &header, sizeof header);
    add_strings(feeder, &cwd, 1);
    add_strings(feeder, task->args, task->arg_count);
    add_strings(feeder, variables, task->variable_count);
    for (size_t i = 0; i < task->file_count; i++) {
        struct task_file *file = &task->files[i];
        struct task_file_header lead = { (uint32_t)strlen(file->name), file->executable, file->content.size };
        feeder_add(feeder, &lead, sizeof lead);
        feeder_add(feeder, file->name, lead.name_bytes);
        feeder_add(feeder, file->content.data, file->content.size);
        free(file->content.data);
        file->content.data = NULL;
    }
    feeder->ending = true;
}

static void start_clock(struct run *run, const struct task *task)
{
    static struct release release = { .type = MESSAGE_RELEASE };

    release.pattern_count = (uint32_t)task->pattern_count;
    memset(release.patterns, 0, task->pattern_count * sizeof *release.patterns);
    for (size_t i = 0; i < task->pattern_count; i++)
        snprintf(release.patterns[i], sizeof release.patterns[i], "%s", task->patterns[i]);
    run->released_us = release.released_us = monotonic_us();
    box_send(run->box, &release, release_size(&release));
}

/* A sandbox has nothing to say between READY and release. */
static bool has_more_to_say(const struct box *box)
{
    char next;
    return recv(box->channel, &next, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
}

int run_release(struct run *run, const struct ready *ready, struct error *error)
{
    struct task *task = &run->admitted.request.task;
    struct box *box = run->box;

    if (inspect_ready(box, ready, error) < 0 || (box->network == NETWORK_PROXY && proxy_inspect(box, error) < 0))
        return -1;
    if (has_more_to_say(box))
        return error_control(error, CONTROL_NAMESPACES, "the sandbox did not wait in silence after READY");
    if (audit_release(run, error) < 0)
        return -1;

    queue_task(&run->task, task);
    start_clock(run, task);
    feeder_start(&run->task, run->daemon->base, fd_release(&box->pipes[PIPE_TASK]));
    if (run->connection && (task->stream_output || task->stream_stdin))
        notify_started(run->connection, run->admitted.id);
    feeder_start(&run->input, run->daemon->base, fd_release(&box->pipes[PIPE_STDIN]));
    output_start(run);
    box_note_released(box);
    timestamp_now(run->released_at);
    run->measured = measured_copy(ready);
    return 0;
}
