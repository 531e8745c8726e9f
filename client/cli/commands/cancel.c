#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "client/cli/runs/client.h"
#include "proto/wire/envelope.h"

/* Puts the id of the one live run that begins with `prefix` in params.run. */
static int complete_id(struct client *client, const char *prefix, struct json_object *params, struct error *error)
{
    auto_json struct json_object *status = NULL;
    size_t matches = 0;

    if (client_ask_status(client, &status, error) < 0)
        return -1;
    struct json_object *runs = get_field(status, "runs");
    for (size_t i = 0; i < list_length(runs); i++) {
        const char *id = text_or(json_object_array_get_idx(runs, i), "run", "");
        if (strncmp(id, prefix, strlen(prefix)) == 0) {
            put_string(params, "run", id);
            matches++;
        }
    }
    if (matches == 0)
        return error_invalid(error, "no live run begins with %s; `sallyport status` lists them", prefix);
    return matches == 1 ? 0 : error_invalid(error, "%zu live runs begin with %s; give more digits", matches, prefix);
}

static int cancel_main(int argc, char **argv)
{
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *params = must(json_object_new_object());
    auto_json struct json_object *result = NULL;
    struct error error;

    arguments_parse(&command_cancel, (const struct flag_group[]){ { socket_flags, &client }, { 0 } }, argc, argv);
    const char *id = argv[0];
    size_t digits = strspn(id, "0123456789abcdef");
    if (digits == 0 || digits >= RUN_ID_BYTES || id[digits] != '\0')
        usage_error(&command_cancel, "'%s' is not a run's id, which is up to 32 hex digits", id);
    put_string(params, "run", id);
    if (client_connect(&client, &error) < 0 ||
        (digits < RUN_ID_BYTES - 1 && complete_id(&client, id, params, &error) < 0) ||
        client_ask(&client, "cancel", params, &result, &error) < 0)
        return fail(&error);
    print_line("cancelled %s", get_string(params, "run"));
    return 0;
}

const struct command command_cancel = {
    .name = "cancel",
    .synopsis = "[OPTIONS] RUN",
    .summary = "end a queued or running run",
    .details = "Ends a run. RUN is its id as `sallyport status` shows it, or any beginning that only one live\n"
               "run has. For operators; a client cancels its own run with Ctrl-C.",
    .examples = "  sallyport cancel 3fa9c2\n",
    .min_operands = 1,
    .max_operands = 1,
    .main = cancel_main,
};
