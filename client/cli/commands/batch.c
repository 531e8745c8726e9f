#include "client/cli/base/fields.h"
#include "client/cli/batch/output.h"
#include "client/cli/batch/runner.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/print/terminal.h"
#include "proto/base/text.h"

#include <fcntl.h>

#define USUAL_JOBS 256 /* a quarter of a daemon's usual queue */
#define MAX_JOBS 4096

struct options {
    const char *output, *earlier;
    bool resume;
    size_t jobs;
};

static int set_jobs(void *options, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    unsigned long jobs = strtoul(value, NULL, 10);

    if (value[strspn(value, "0123456789")] || jobs < 1 || jobs > MAX_JOBS)
        return error_invalid(error, "give a whole number from 1 to %d, not '%s'", MAX_JOBS, value);
    ((struct options *)options)->jobs = jobs;
    return 0;
}

static const struct flag batch_flags[] = {
    { "--jobs", "N", "the most lines at the daemon at once, running or queued (default 256)", set_jobs },
    { "--output", "FILE", "write the answers to FILE, not to stdout", flag_set_text, offsetof(struct options, output) },
    { 0 },
};

static const struct flag resume_output_flags[] = {
    { "--resume", NULL, "skip the lines that the output already answers", flag_set_true,
      offsetof(struct options, resume) },
    { 0 },
};

static const struct flag resume_file_flags[] = {
    { "--resume", "[FILE]", "skip the lines that FILE answers; with --output, give no FILE", flag_set_text,
      offsetof(struct options, earlier) },
    { 0 },
};

static const struct flag *resume_flags(char **argv)
{
    for (; *argv && strcmp(*argv, "--") != 0; argv++)
        if (strcmp(*argv, "--output") == 0 || strncmp(*argv, "--output=", strlen("--output=")) == 0)
            return resume_output_flags;
    return resume_file_flags;
}

static void batch_clear(struct batch *batch)
{
    fd_drop(&batch->input);
    fd_drop(&batch->output);
    json_object_put(batch->defaults);
    json_object_put(batch->granted);
    earlier_clear(&batch->earlier);
    progress_clear(&batch->progress);
}

static int open_files(struct batch *batch, const char *input, const char *output, struct error *error)
{
    batch->input_label = file_label(input);
    batch->input = strcmp(input, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : open(input, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (batch->input < 0)
        return error_invalid(error, "%s: %s", batch->input_label, strerror(errno));
    batch->output = output_open(output, batch->input, &batch->earlier, error);
    if (batch->output < 0 || batch_survey(batch, error) < 0)
        return -1;
    return output_mend(batch->output, &batch->earlier, error);
}

static int batch_main(int argc, char **argv)
{
    __attribute__((cleanup(batch_clear))) struct batch batch = {
        .input = -1, .output = -1, .defaults = request_new(), .earlier = EARLIER_NONE, .progress = progress_new()
    };
    auto_client struct client client = CLIENT_INIT;
    struct options options = { .jobs = USUAL_JOBS };
    const struct flag_group groups[] = {
        { batch_flags, &options },
        { resume_flags(argv), &options },
        { socket_flags, &client },
        { key_flags, &client },
        { standalone_flags, &client },
        { limit_flags, batch.defaults },
        { scope_flags, batch.defaults },
        { read_only_flags, batch.defaults },
        { cgroup_flags, batch.defaults },
        { start_flags, batch.defaults },
        { task_flags, batch.defaults },
        { stdin_flags, batch.defaults },
        { 0 },
    };
    struct error error;

    arguments_parse(&command_batch, groups, argc, argv);
    if (options.output && strcmp(options.output, "-") == 0)
        usage_error(&command_batch, "--output names a file; leave it out to write to stdout");
    batch.jobs = options.jobs;
    batch.earlier.path = options.resume ? options.output : options.earlier;
    batch.granted = scope_to_grant(get_field(batch.defaults, "scope"));
    if (open_files(&batch, argv[0], options.output, &error) < 0 || client_open(&client, batch.granted, &error) < 0)
        return fail(&error);
    return batch_run(&batch, &client);
}

const struct command command_batch = {
    .name = "batch",
    .synopsis = "[OPTIONS] FILE|-",
    .summary = "run one request a line, many at once",
    .details = "Reads one request a line, with an optional \"id\", and writes {line, id, result | error} for each\n"
               "as it ends. The flags that describe a run are defaults, which a line may override.\n\n"
               "Exits with 0 if every line got a result, however its program ended; 1 if some line got an\n"
               "error; 125 if the batch could not go on; 128+N after signal N.",
    .examples = "  echo '{\"id\": 1, \"task\": {\"argv\": [\"uname\"]}}' | sallyport batch --standalone -\n"
                "  sallyport batch --timeout 2s cases.jsonl --output results.jsonl --resume\n"
                "  sallyport batch cases.jsonl --resume results.jsonl >> results.jsonl\n",
    .min_operands = 1,
    .max_operands = 1,
    .main = batch_main,
};
