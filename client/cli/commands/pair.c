#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/print/terminal.h"
#include "client/cli/results/explain.h"
#include "client/cli/rpc/slips.h"
#include "client/cli/runs/client.h"
#include "proto/base/text.h"

#include <sys/random.h>

#define TOKEN_RANDOM_BYTES 18

static const char *const sides[] = { "first", "second" };

static int read_request(const char *path, struct json_object *defaults, struct json_object **request,
                        struct error *error)
{
    if (json_read_file(path, MESSAGE_MAX_BYTES, request, error) < 0)
        return -1;
    if (get_field(*request, "payload"))
        return error_invalid(error, "%s is an envelope; give the request, which `pair` signs itself", file_label(path));
    if (!get_field(*request, "task"))
        return error_invalid(error, "%s: a request needs a task, such as {\"task\": {\"argv\": [\"cat\"]}}",
                             file_label(path));
    for (struct slips slips = { 0 }; slips_next(&slips, *request, error);)
        say("warning: %s: %s", file_label(path), error->message);
    request_add_defaults(*request, defaults);
    return 0;
}

/* Each signature covers the token, so neither request can be run alone or with another. */
static int sign_both(const struct client *client, struct json_object *const requests[2], char *const *paths,
                     struct json_object *params, struct error *error)
{
    uint8_t token[TOKEN_RANDOM_BYTES];

    if (getrandom(token, sizeof token, 0) != sizeof token)
        return error_invalid(error, "cannot draw the pair's token: %s", strerror(errno));
    for (size_t i = 0; i < COUNT(sides); i++) {
        auto_signed struct signed_request signed_request = { 0 };

        put_bytes(requests[i], "pair", token, sizeof token);
        if (client_check_scope(client, get_field(requests[i], "scope"), error) < 0 ||
            client_sign(client, requests[i], &signed_request, error) < 0)
            return error_prefix(error, "%s", file_label(paths[i]));
        put_field(params, sides[i], json_object_get(signed_request.envelope));
    }
    return 0;
}

/* The receipt does not cover ended_first, so it stands beside the result, where `verify` expects such things. */
static int print_results(struct json_object *answer)
{
    int status = 0;

    if (field_count(get_field(answer, sides[0])) == 0 || field_count(get_field(answer, sides[1])) == 0) {
        say("the daemon's answer does not hold two results");
        return EXIT_OURS;
    }
    for (size_t i = 0; i < COUNT(sides) && status == 0; i++) {
        auto_json struct json_object *line = must(json_object_new_object());

        put_bool(line, "ended_first", has_text(answer, "ended_first", sides[i]));
        put_field(line, "result", json_object_get(get_field(answer, sides[i])));
        status = print_json(line, 0);
    }
    return status;
}

static int pair_main(int argc, char **argv)
{
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *defaults = request_new();
    auto_json struct json_object *first = NULL;
    auto_json struct json_object *second = NULL;
    auto_json struct json_object *params = must(json_object_new_object());
    auto_json struct json_object *reply = NULL;
    const struct flag_group groups[] = {
        { socket_flags, &client },     { key_flags, &client },
        { standalone_flags, &client }, { limit_flags, defaults },
        { scope_flags, defaults },     { read_only_flags, defaults },
        { cgroup_flags, defaults },    { start_flags, defaults },
        { task_flags, defaults },      { 0 },
    };
    struct error error;

    arguments_parse(&command_pair, groups, argc, argv);
    if (strcmp(argv[0], "-") == 0 && strcmp(argv[1], "-") == 0)
        usage_error(&command_pair, "only one of the requests can come from stdin");
    auto_json struct json_object *granted = scope_to_grant(get_field(defaults, "scope"));
    if (read_request(argv[0], defaults, &first, &error) < 0 || read_request(argv[1], defaults, &second, &error) < 0 ||
        client_open(&client, granted, &error) < 0)
        return fail(&error);
    if (sign_both(&client, (struct json_object *const[]){ first, second }, argv, params, &error) < 0) {
        auto_json struct json_object *refusal = refusal_of_error(&error);
        return report_refusal(refusal, true);
    }
    client.connection.awaits_pair = true;
    if (connection_call(&client.connection, "pair", params, NO_TIMEOUT, &reply, &error) < 0)
        return fail(&error);
    if (get_field(reply, "error"))
        return report_refusal(get_field(reply, "error"), true);
    return print_results(get_field(reply, "result"));
}

const struct command command_pair = {
    .name = "pair",
    .synopsis = "[OPTIONS] FIRST SECOND",
    .summary = "run two programs, each one's stdout the other's stdin",
    .details = "Reads two requests as `sign` does, and starts both or neither, each in a sandbox of its own.\n"
               "Prints {ended_first, result} for FIRST and then for SECOND, a line each. The flags that\n"
               "describe a run are defaults, which a request may override.\n\n"
               "Exits 0 on any two results, however the programs ended. A refusal prints {\"error\": ...}\n"
               "and exits 125.",
    .examples = "  sallyport pair solution.json interactor.json\n"
                "  sallyport pair --standalone --timeout 5s --mount ./bin:/opt/bin player.json referee.json\n",
    .min_operands = 2,
    .max_operands = 2,
    .main = pair_main,
};
