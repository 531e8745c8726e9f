#include "daemon/core/command/result.h"

#include "daemon/core/sandbox/traffic.h"

#include <seccomp.h>
#include <stdio.h>

static void decide(struct verdict *verdict, enum outcome outcome, enum killer killer)
{
    verdict->outcome = outcome;
    verdict->killer = killer;
    verdict->code = 0;
}

static void conclude(struct command *command)
{
    struct verdict *verdict = &command->verdict;

    if (verdict->type == 0) {
        verdict->outcome = OUTCOME_CANCELLED;
        verdict->ended_us = monotonic_us();
        verdict->wall_us = verdict->ended_us - command->clock_started_us;
        verdict->cpu_us = sandbox_usage(command->sandbox, FIGURE_CPU_US);
        verdict->memory_peak_bytes = sandbox_usage(command->sandbox, FIGURE_MEMORY_PEAK_BYTES);
    }
    /* With the launcher went whatever it had not handed on yet. */
    if (!command->output.overflowed && !sandbox_output_is_whole(command->sandbox))
        decide(verdict, OUTCOME_LOST, KILLER_NONE);
    /* A program that ended by itself has still lost output, and a result that hid that would mislead. */
    if (command->output.overflowed && (verdict->outcome == OUTCOME_EXITED || verdict->outcome == OUTCOME_SIGNALED))
        decide(verdict, OUTCOME_OUTPUT_LIMIT, KILLER_DAEMON);
    if (verdict->outcome != OUTCOME_CANCELLED || verdict->killer == KILLER_GUARD)
        return;
    if (command->stopped_by == KILLER_DAEMON)
        decide(verdict, OUTCOME_OUTPUT_LIMIT, KILLER_DAEMON);
    else if (command->stopped_by != KILLER_NONE)
        decide(verdict, OUTCOME_CANCELLED, command->stopped_by);
    else if (command->sandbox->gone.overloaded)
        decide(verdict, OUTCOME_CANCELLED, KILLER_OVERLOAD);
    else if (command->sandbox->gone.expired && verdict->wall_us >= command->admitted.limits.of[LIMIT_WALL_MS] * 1000)
        decide(verdict, OUTCOME_WALL_TIMEOUT, KILLER_BACKSTOP);
    else
        decide(verdict, OUTCOME_LOST, KILLER_NONE);
}

static void put_code(struct json_object *result, const char *name, const struct verdict *verdict, enum outcome when)
{
    put_field(result, name, verdict->outcome == when ? must(json_object_new_int(verdict->code)) : NULL);
}

static void put_stream(struct json_object *result, const struct stream *stream)
{
    put_field(result, stream->name, stream->kept ? json_object_get(stream->kept) : must(json_object_new_string("")));
}

static void add_syscall(struct json_object *denied, const struct denial *denial)
{
    struct json_object *entry = append_object(denied);
    auto_free char *name =
        denial->syscall >= 0 ? seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, denial->syscall) : NULL;
    char number[24];

    snprintf(number, sizeof number, "syscall_%d", denial->syscall);
    put_string(entry, "syscall", denial->syscall == DENIAL_OTHERS ? "others" : name ? name : number);
    put_integer(entry, "count", (int64_t)denial->count);
    if (denial->hint != HINT_NONE)
        put_string(entry, "hint", hint_names[denial->hint]);
}

static void add_limit(struct json_object *denied, enum limit limit, uint64_t count)
{
    if (count == 0)
        return;
    struct json_object *entry = append_object(denied);
    put_string(entry, "limit", limit_specs[limit].name);
    put_integer(entry, "count", (int64_t)count);
}

static void put_denied(struct json_object *result, const struct verdict *verdict)
{
    struct json_object *denied = put_array(result, "denied");

    for (uint32_t i = 0; i < verdict->denial_count; i++)
        add_syscall(denied, &verdict->denials[i]);
    add_limit(denied, LIMIT_PROCESSES, verdict->forks_refused);
    add_limit(denied, LIMIT_FILE_BYTES, verdict->files_at_limit);
    add_limit(denied, LIMIT_SCRATCH_BYTES, verdict->scratch_was_full);
}

struct json_object *result_build(struct command *command)
{
    const struct verdict *verdict = &command->verdict;
    const struct request *request = &command->admitted.request;
    const struct sandbox *sandbox = command->sandbox;
    bool overlay =
        command->scope->workspace_mode == WORKSPACE_OVERLAY && (!sandbox->session || request->task.pattern_count > 0);
    struct json_object *result = must(json_object_new_object());

    conclude(command);
    put_string(result, "run", command->admitted.id);
    put_string(result, "key", command->admitted.principal.key_id);
    put_string(result, "outcome", outcome_names[verdict->outcome]);
    put_code(result, "exit_code", verdict, OUTCOME_EXITED);
    put_code(result, "signal", verdict, OUTCOME_SIGNALED);
    put_code(result, "exec_errno", verdict, OUTCOME_EXEC_FAILED);
    if (verdict->outcome == OUTCOME_EXEC_FAILED)
        put_string(result, "exec_step", exec_step_names[verdict->exec_step]);
    put_string(result, "killed_by", killer_names[verdict->killer]);
    put_stream(result, &command->output.streams[0]);
    put_stream(result, &command->output.streams[1]);
    put_bool(result, "output_truncated", command->output.overflowed);
    if (command->output.stderr_bytes != LIMIT_NONE)
        put_integer(result, "stderr_dropped_bytes", (int64_t)command->output.dropped_bytes);
    if (request->task.stdin_file && sha256_hex_is_valid(verdict->stdin_file.sha256)) {
        struct json_object *file = put_object(result, "stdin_file");
        put_string(file, "sha256", verdict->stdin_file.sha256);
        put_integer(file, "bytes", (int64_t)(verdict->stdin_file.bytes & INT64_MAX));
    }
    collected_into_result(&command->collected, overlay || request->task.pattern_count > 0, overlay, result);

    struct json_object *usage = put_object(result, "usage");
    put_integer(usage, "wall_us", (int64_t)verdict->wall_us);
    put_integer(usage, "cpu_us", (int64_t)verdict->cpu_us);
    put_integer(usage, "cpu_wait_us", (int64_t)(verdict->cpu_wait_us & INT64_MAX));
    put_integer(usage, "memory_peak_bytes", (int64_t)verdict->memory_peak_bytes);
    put_integer(usage, "rss_peak_bytes", (int64_t)verdict->rss_peak_bytes);
    put_field(result, "limits", limits_to_json(&command->admitted.limits));
    put_bool(result, "built_ahead", sandbox->built_ahead);
    put_string(result, "cgroup", usage_cgroup_kind(sandbox->source->cgroups));
    put_field(result, "controls", json_object_get(command->controls));
    put_denied(result, verdict);
    if (!sandbox->session)
        sandbox_put_unmatched(sandbox, result);
    network_into_result(sandbox, command->scope, result);
    return result;
}
