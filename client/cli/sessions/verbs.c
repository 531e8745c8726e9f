#include "client/cli/sessions/verbs.h"

#include "client/cli/base/fields.h"
#include "client/cli/images/job.h"
#include "client/cli/print/terminal.h"
#include "client/cli/results/explain.h"
#include "client/cli/runs/foreground.h"
#include "client/cli/sessions/listing.h"

#include <stdio.h>

/* Signing fills in a request's header, so each call takes a fresh copy. */
static int act(struct session_call *call, const char *action, struct json_object **answer, struct error *error)
{
    auto_json struct json_object *request = NULL;

    if (json_object_deep_copy(call->request, &request, NULL) < 0)
        abort();
    if (!call->all_keys) {
        put_string(request, "action", action ? action : get_string(call->request, "action"));
        if (action)
            json_object_object_del(request, "run");
        return client_act(&call->client, request, answer, error);
    }
    json_object_object_del(request, "action");
    return client_ask(&call->client, get_field(request, "session") ? "cancel" : "sessions", request, answer, error);
}

int verb_act(struct session_call *call)
{
    auto_json struct json_object *answer = NULL;
    struct error error;

    if (act(call, NULL, &answer, &error) < 0)
        return fail(&error);
    return call->json ? print_json(answer, 0) : 0;
}

int verb_open(struct session_call *call)
{
    auto_json struct json_object *answer = NULL;
    struct error error;

    if (act(call, NULL, &answer, &error) < 0)
        return fail(&error);
    if (call->json)
        return print_json(answer, 0);
    auto_free char *unmatched = explain_unmatched(answer);
    if (unmatched)
        say("%s", unmatched);
    print_line("%s", text_or(answer, "session", ""));
    return 0;
}

/* The list `name` of every page. *last is the last page. */
static int gather(struct session_call *call, const char *name, const char *cursor, struct json_object *all,
                  struct json_object **last, struct error *error)
{
    do {
        json_object_put(*last);
        *last = NULL;
        if (act(call, NULL, last, error) < 0)
            return -1;
        list_extend(all, get_field(*last, name));
        put_field(call->request, cursor, json_object_get(get_field(*last, "next")));
    } while (get_field(*last, "next"));
    return 0;
}

int verb_list(struct session_call *call)
{
    auto_json struct json_object *all = must(json_object_new_object());
    auto_json struct json_object *page = NULL;
    struct error error;

    if (gather(call, "sessions", "after", put_array(all, "sessions"), &page, &error) < 0)
        return fail(&error);
    if (call->json)
        return print_json(all, 0);
    print_sessions(get_field(all, "sessions"), call->all_keys);
    return 0;
}

int verb_snapshot(struct session_call *call)
{
    return image_job_make(&call->client, call->request, (struct attachment){ -1, -1 }, call->json);
}

int verb_commands(struct session_call *call)
{
    auto_json struct json_object *answer = NULL;
    struct error error;

    if (act(call, NULL, &answer, &error) < 0)
        return fail(&error);
    if (call->json)
        return print_json(answer, 0);
    print_commands(get_field(answer, "commands"));
    return 0;
}

int verb_receipts(struct session_call *call)
{
    auto_json struct json_object *receipts = must(json_object_new_array());
    auto_json struct json_object *page = NULL;
    struct error error;
    int status = 0;

    if (gather(call, "receipts", "before", receipts, &page, &error) < 0)
        return fail(&error);
    for (size_t i = list_length(receipts); status == 0 && i-- > 0;)
        status = print_json(json_object_array_get_idx(receipts, i), 0);
    if (!json_object_get_boolean(get_field(page, "complete")))
        say("the audit log no longer has all of the session's receipts");
    return status;
}

int verb_attach(struct session_call *call)
{
    auto_foreground struct foreground run = FOREGROUND_INIT;
    auto_json struct json_object *answer = NULL;
    auto_signed struct signed_request request = { 0 };
    const char *id = get_string(call->request, "run");
    struct attachment attachment = { -1, STDOUT_FILENO, .follows = true };
    struct error error;

    if (act(call, "commands", &answer, &error) < 0 || client_sign(&call->client, call->request, &request, &error) < 0)
        return fail(&error);
    run.json = call->json;
    run.program = "the command";
    for (size_t i = 0; i < list_length(get_field(answer, "commands")); i++) {
        struct json_object *command = json_object_array_get_idx(get_field(answer, "commands"), i);

        if (strncmp(text_or(command, "run", ""), id, strlen(id)) == 0)
            attachment.terminal = json_object_get_boolean(get_field(command, "terminal"));
    }
    attachment.input = attachment.terminal ? STDIN_FILENO : -1;
    return foreground_carry_out(&run, &call->client, &request, &attachment);
}
