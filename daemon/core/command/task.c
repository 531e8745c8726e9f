#include "daemon/core/command/task.h"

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

static void queue_task(struct feeder *feeder, struct task *task)
{
    const char *const *variables = (const char *const *)task->variables;
    const char *cwd = task->cwd ? task->cwd : "";
    struct task_header header = {
        .arg_count = (uint32_t)task->arg_count,
        .variable_count = (uint32_t)task->variable_count,
        .file_count = (uint32_t)task->file_count,
        .string_bytes = (uint32_t)(strings_size(&cwd, 1) + strings_size(task->args, task->arg_count) +
                                   strings_size(variables, task->variable_count) +
                                   strings_size(&task->stdin_file, task->stdin_file != NULL)),
        .builtin = task->builtin,
        .has_stdin_file = task->stdin_file != NULL,
        .terminal = task->terminal,
    };

    feeder_add(feeder, &header, sizeof header);
    add_strings(feeder, &cwd, 1);
    add_strings(feeder, task->args, task->arg_count);
    add_strings(feeder, variables, task->variable_count);
    add_strings(feeder, &task->stdin_file, header.has_stdin_file);
    for (size_t i = 0; i < task->file_count; i++) {
        struct task_file *file = &task->files[i];
        struct task_file_header lead = { (uint32_t)strlen(file->name), file->executable, file->content.size };
        feeder_add(feeder, &lead, sizeof lead);
        feeder_add(feeder, file->name, lead.name_bytes);
        feeder_give(feeder, &file->content);
    }
    feeder->ending = task->terminal.rows == 0;
}

uint64_t task_release(struct task *task, struct sandbox *sandbox, struct feeder *feeder)
{
    static struct release release;

    queue_task(feeder, task);
    release.type = MESSAGE_RELEASE;
    release.has_files = task_has_files(task);
    release.pattern_count = (uint32_t)task->pattern_count;
    memset(release.patterns, 0, task->pattern_count * sizeof *release.patterns);
    for (size_t i = 0; i < task->pattern_count; i++)
        snprintf(release.patterns[i], sizeof release.patterns[i], "%s", task->patterns[i]);
    release.released_us = monotonic_us();
    sandbox_send(sandbox, &release, release_size(&release));
    feeder_start(feeder, sandbox->source->base, fd_release(&sandbox->ends[HANDOVER_TASK]));
    return release.released_us;
}
