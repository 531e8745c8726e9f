#include "client/cli/fields.h"
#include "client/cli/session.h"
#include "client/cli/terminal.h"

static int metrics_main(int argc, char **argv)
{
    auto_session struct session session = SESSION_INIT;
    auto_json struct json_object *metrics = NULL;
    struct error error;

    arguments_parse(&command_metrics, (const struct flag_group[]){ { socket_flags, &session }, { 0 } }, argc, argv);
    if (session_connect(&session, &error) < 0 || session_ask(&session, "metrics", NULL, &metrics, &error) < 0)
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
