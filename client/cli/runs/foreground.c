#include "client/cli/runs/foreground.h"

#include "client/cli/base/exit_status.h"
#include "client/cli/base/fields.h"
#include "client/cli/base/interrupt.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/print/raw_mode.h"
#include "client/cli/print/terminal.h"
#include "client/cli/results/explain.h"
#include "client/cli/results/links.h"
#include "client/cli/results/storage.h"
#include "client/cli/runs/missing.h"
#include "proto/base/utf8.h"

#include <stdio.h>

const struct flag foreground_flags[] = {
    { "--json", NULL, "print the result object in place of the program's output", flag_set_true,
      offsetof(struct foreground, json) },
    { "-n", NULL, "give the program an empty stdin and leave ours unread", flag_set_true,
      offsetof(struct foreground, no_stdin) },
    { "-t", NULL, "give the program a terminal, and pass ours through to it", flag_set_true,
      offsetof(struct foreground, terminal) },
    { "--out", "DIR", "save collected files and an overlay's new contents here", flag_set_text,
      offsetof(struct foreground, out) },
    { "--receipt", "FILE", "save the signed receipt, FILE.request and, with --standalone, the key as FILE.pub",
      flag_set_text, offsetof(struct foreground, receipt) },
    { 0 },
};

void foreground_clear(struct foreground *run)
{
    receipt_file_close(&run->receipt_file);
    fd_drop(&run->destination.fd);
}

/* Before the run: a mistake then costs no work, and the program cannot redirect these paths with links. */
static int open_destinations(struct foreground *run, const struct client *client, struct json_object *request,
                             struct error *error)
{
    struct json_object *patterns = get_field(get_field(request, "task"), "collect");
    bool may_be_overlay = get_field(request, "session") ||
                          has_text(get_field(get_field(request, "scope"), "workspace"), "mode", "overlay");

    if (run->out || (patterns && !run->json)) {
        run->destination.path = run->out ? run->out : ".";
        run->destination.replace = run->out != NULL;
        run->destination.patterns =
            may_be_overlay && !run->out ? patterns : NULL; /* the other changes were not asked for */
        if (destination_open(&run->destination, error) < 0)
            return -1;
    }
    const char *key_pem = client->standalone ? get_string(client->hello, "receipt_key") : NULL;
    if (!run->receipt)
        return 0;
    /* Signing completed the request in place, so this is the very payload. */
    return receipt_file_open(&run->receipt_file, run->receipt, json_text(request, NULL), key_pem, error);
}

static bool save_files(const struct foreground *run, struct json_object *files)
{
    struct error error;
    size_t failures = destination_save(&run->destination, files, &error);

    if (failures == 1)
        say("%s", error.message);
    if (failures > 1)
        say("%s (and %zu more were not saved)", error.message, failures - 1);
    return failures == 0;
}

static void say_and_free(char *line, const char *ending)
{
    if (line)
        say("%s%s", line, ending);
    free(line);
}

static int conclude(struct foreground *run, struct json_object *result)
{
    int status = result_exit_status(result);
    bool saved = true;

    char *astray = run->request && result_was_not_found(result) ? explain_links(run->request, run->program) : NULL;
    say_and_free(astray ? astray : explain_outcome(result, run->program), "");
    if (status != 0)
        say_and_free(explain_denials(result), "");
    if (!run->json) {
        say_and_free(explain_cut_stderr(result), "");
        say_and_free(explain_unmatched(result), "");
        say_and_free(explain_omissions(result), "");
        say_and_free(explain_changes(result), run->out ? "" : "; --out DIR saves the new contents");
    }
    if (run->destination.fd >= 0)
        saved &= save_files(run, get_field(result, "files"));
    if (run->receipt)
        saved &= receipt_file_save(&run->receipt_file, get_field(result, "receipt"));
    if (!saved && status == 0)
        status = EXIT_OURS;
    return run->json ? print_json(result, status) : status;
}

/* Output that was not streamed is in the result. */
static void complete_tails(struct json_object *result, struct tail tails[2])
{
    static const char *const names[] = { "stderr", "stdout" };

    for (size_t i = 0; i < COUNT(names); i++) {
        struct bytes kept = { 0 };
        struct error error;

        if (get_string(result, names[i]) && field_bytes(result, "", names[i], MESSAGE_MAX_BYTES, &kept, &error) > 0)
            tail_add(&tails[i], kept.data, kept.size);
        free(kept.data);
    }
}

static void advise(const struct foreground *run, struct client *client, struct json_object *result,
                   struct tail tails[2])
{
    char *line = NULL;

    complete_tails(result, tails);
    for (size_t i = 0; i < 2 && !line; i++)
        line = explain_storage(result, (const uint8_t *)tails[i].text, tails[i].size);
    /* A session's folders were chosen when it was opened, and are not known here. */
    if (!line && run->request)
        line = explain_missing(client, get_field(run->request, "scope"), result, tails);
    say_and_free(line, "");
}

int foreground_carry_out(struct foreground *run, struct client *client, const struct signed_request *request,
                         const struct attachment *attachment)
{
    struct run_end end;
    struct error error;

    interrupt_catch();
    int status = run_attached(client, request, attachment, &end, &error);
    auto_json struct json_object *reply = end.reply;
    if (end.write_error) {
        status = output_failed(end.write_error);
    } else if (status < 0) {
        say("%s; how run %s ended is not known", error.message, request->run);
        status = EXIT_OURS;
    } else if (get_field(reply, "error")) {
        status = report_refusal(get_field(reply, "error"), run->json);
    } else if (get_field(get_field(reply, "result"), "detached")) {
        status = run->json ? print_json(get_field(reply, "result"), 0) : printf("%s\n", request->run) < 0;
    } else if (reply) {
        struct json_object *result = get_field(reply, "result");
        status = conclude(run, result);
        if (result_exit_status(result) != 0 && !interrupt_signal())
            advise(run, client, result, end.tails);
    }
    return interrupt_signal() ? 128 + interrupt_signal() : status;
}

static void ask_for_terminal(struct json_object *task)
{
    struct json_object *terminal = put_object(task, "terminal");
    struct terminal_size size = terminal_size_now();
    const char *kind = getenv("TERM");

    put_integer(terminal, "rows", size.rows);
    put_integer(terminal, "columns", size.columns);
    if (kind && *kind && utf8_is_printable(kind, strlen(kind)) && !get_field(get_field(task, "env"), "TERM"))
        put_string(ensure_object(task, "env"), "TERM", kind);
}

int foreground_run(const struct command *command, struct foreground *run, struct client *client,
                   struct json_object *request, char *const *argv)
{
    auto_signed struct signed_request signed_request = { 0 };
    struct json_object *task = get_field(request, "task");
    bool detach = get_field(request, "detach") != NULL;
    bool stream_stdin =
        !run->no_stdin && !get_field(task, "stdin_file") && (detach ? run->terminal : stdin_may_have_data());
    struct error error;

    if (run->terminal && get_field(task, "stdin_file"))
        usage_error(command, "with -t, the terminal is the program's stdin: drop it or --stdin-file");
    run->program = argv[0];
    run->request = get_field(request, "session") ? NULL : request;
    put_bool(task, "stream_stdin", stream_stdin);
    put_bool(task, "stream_output", !run->json);
    if (run->terminal)
        ask_for_terminal(task);
    if (request_set_argv(request, argv, &error) < 0 || client_open(client, get_field(request, "scope"), &error) < 0)
        return fail(&error);
    if (client_sign(client, request, &signed_request, &error) < 0) {
        auto_json struct json_object *refusal = refusal_of_error(&error);
        return report_refusal(refusal, run->json);
    }
    if (open_destinations(run, client, request, &error) < 0)
        return fail(&error);
    const struct attachment attachment = { stream_stdin ? STDIN_FILENO : -1, STDOUT_FILENO,
                                           run->terminal && !run->json };
    return foreground_carry_out(run, client, &signed_request, &attachment);
}
