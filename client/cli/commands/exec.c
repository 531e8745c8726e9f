#include "client/cli/commands/commands.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/runs/foreground.h"

#include <limits.h>

static const struct flag exec_flags[] = {
    { "--detach", NULL, "print the command's id and leave it running; see `session attach`", flag_set_true },
    { 0 },
};

static int exec_main(int argc, char **argv)
{
    auto_foreground struct foreground run = FOREGROUND_INIT;
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *request = request_new();
    bool detach = false;
    const struct flag_group groups[] = {
        { socket_flags, &client },  { key_flags, &client },  { limit_flags, request },
        { start_flags, request },   { task_flags, request }, { stdin_flags, request },
        { foreground_flags, &run }, { exec_flags, &detach }, { 0 },
    };

    arguments_parse(&command_exec, groups, argc, argv);
    if (detach && (run.out || run.receipt))
        usage_error(&command_exec, "--detach has no result yet for %s to save", run.out ? "--out" : "--receipt");
    put_string(request, "session", argv[0]);
    if (detach)
        put_bool(request, "detach", true);
    return foreground_run(&command_exec, &run, &client, request, argv + 1);
}

const struct command command_exec = {
    .name = "exec",
    .synopsis = "[OPTIONS] ID -- COMMAND [ARG...]",
    .summary = "run a program in a session",
    .details = "Runs COMMAND in the session ID, as `run` does in a fresh sandbox, and exits as `run` does.\n"
               "Its files, and the processes that it leaves in the background, stay for later commands.\n"
               "A limit or variable that you leave out is the session's.",
    .examples = "  sallyport exec work -- make test\n"
                "  sallyport exec -t work -- bash\n"
                "  sallyport exec --detach work -- python3 -m http.server 8000\n",
    .min_operands = 2,
    .max_operands = INT_MAX,
    .operands_end_flags = true,
    .own_operands = 1,
    .main = exec_main,
};
