#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "client/cli/runs/client.h"

static int metrics_main(int argc, char **argv)
{
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *metrics = NULL;
    struct error error;

    arguments_parse(&command_metrics, (const struct flag_group[]){ { socket_flags, &client }, { 0 } }, argc, argv);
    if (client_connect(&client, &error) < 0 || client_ask(&client, "metrics", NULL, &metrics, &error) < 0)
        return fail(&error);
    for (const char *line = text_or(metrics, "text", ""); *line;) {
        size_t length = strcspn(line, "\n");
        print_line("%.*s", (int)length, line);
        line += length + (line[length] != '\0');
    }
    return 0;
}

const struct command command_metrics = {
    .name = "metrics",
    .synopsis = "[OPTIONS]",
    .summary = "print the daemon's figures for Prometheus",
    .details = "Prints runs by outcome, refusals by reason, launch latency and the queue in Prometheus text\n"
               "format. For operators.",
    .examples = "  sallyport metrics > sallyport.prom.new && mv sallyport.prom.new sallyport.prom\n",
    .main = metrics_main,
};
