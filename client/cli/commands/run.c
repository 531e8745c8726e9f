#include "client/cli/commands/commands.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/runs/foreground.h"

#include <limits.h>

static int run_main(int argc, char **argv)
{
    auto_foreground struct foreground run = FOREGROUND_INIT;
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *request = request_new();
    const struct flag_group groups[] = {
        { socket_flags, &client }, { key_flags, &client },     { standalone_flags, &client },
        { limit_flags, request },  { scope_flags, request },   { read_only_flags, request },
        { cgroup_flags, request }, { start_flags, request },   { task_flags, request },
        { stdin_flags, request },  { foreground_flags, &run }, { 0 },
    };

    arguments_parse(&command_run, groups, argc, argv);
    return foreground_run(&command_run, &run, &client, request, argv);
}

const struct command command_run = {
    .name = "run",
    .synopsis = "[OPTIONS] -- COMMAND [ARG...]",
    .summary = "run a program in a sandbox",
    .details = "Runs COMMAND in a fresh sandbox, passing stdin, stdout and stderr through as they flow.\n"
               "It has no network and none of your files unless a flag gives them. Ctrl-C cancels it.\n\n"
               "Exits with the program's status, or: 128+N after signal N, 124 after a timeout, 137 after\n"
               "another kill, 126 if it cannot be executed, 127 if it is not found, 125 if the run was\n"
               "refused or lost or sallyport itself failed.",
    .examples = "  sallyport run --standalone -- python3 -c 'print(6*7)'\n"
                "  sallyport run --timeout 2s --memory 64M --file ./solution -- ./solution < input.txt\n"
                "  sallyport run --workspace .:overlay --out /tmp/changes -- make\n"
                "  sallyport run --file main.c --collect a.out -- cc main.c\n",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .operands_end_flags = true,
    .main = run_main,
};
