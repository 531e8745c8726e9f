#include "client/cli/evidence/history.h"

#include "client/cli/base/fields.h"
#include "client/cli/print/pairs.h"
#include "client/cli/print/terminal.h"

#include <inttypes.h>
#include <stdio.h>

#define STEP_ROW "%5s  %-20s  %-14s  %s"

static void add_problem(struct history *history, const struct error *problem)
{
    append_string(history->problems, problem->message);
}

void history_add(struct history *history, struct json_object *receipt, struct trusted *keys, const char *origin)
{
    static const char *const kept[] = { "session",     "sequence",  "previous", "event",    "time",
                                        "released_at", "run",       "argv",     "argv_cut", "builtin",
                                        "outcome",     "exit_code", "signal",   "stdin",    "stdout",
                                        "alongside",   "reason",    "commands", "key_name", "name",
                                        "scope",       "detached",  "terminal", "image",    "unfinished" };
    __attribute__((cleanup(statement_clear))) struct statement statement = { 0 };
    struct error error;

    if (!history->steps)
        *history = (struct history){ must(json_object_new_array()), must(json_object_new_array()) };
    int status = trusted_open(keys, &statement, receipt, &error);
    if (status == 0 && !get_string(statement.predicate, "session"))
        status = error_invalid(&error, "this is the receipt of a run, which is in no session; verify it by itself");
    if (status < 0) {
        error_prefix(&error, "%s", origin);
        add_problem(history, &error);
        return;
    }
    struct json_object *step = append_object(history->steps);
    for (size_t i = 0; i < COUNT(kept); i++)
        if (get_field(statement.predicate, kept[i]))
            put_field(step, kept[i], json_object_get(get_field(statement.predicate, kept[i])));
    const char *started_from = get_string(get_field(get_field(statement.predicate, "controls"), "root"), "image");
    if (started_from && statement_is_event(&statement))
        put_string(step, "started_from", started_from);
    put_field(step, "subjects", json_object_get(statement.subjects));
    put_string(step, "digest", statement.digest);
}

static int by_sequence(const void *left, const void *right)
{
    int64_t one = get_integer(*(struct json_object *const *)left, "sequence");
    int64_t other = get_integer(*(struct json_object *const *)right, "sequence");

    return (one > other) - (one < other);
}

/* `before` is NULL for the first. */
static int check_link(struct json_object *before, struct json_object *step, struct error *error)
{
    int64_t sequence = get_integer(step, "sequence"), expected = before ? get_integer(before, "sequence") + 1 : 0;

    if (before && !has_text(step, "session", get_string(before, "session")))
        return error_invalid(error, "the receipts are of more than one session: %s and %s",
                             get_string(before, "session"), get_string(step, "session"));
    if (sequence == expected + 1)
        return error_invalid(error, "there is a gap: receipt %" PRId64 " is missing", expected);
    if (sequence > expected)
        return error_invalid(error, "there is a gap: receipts %" PRId64 " to %" PRId64 " are missing", expected,
                             sequence - 1);
    if (before && (sequence < expected || !has_text(step, "previous", get_string(before, "digest"))))
        return error_invalid(error, "receipt %" PRId64 " does not follow from receipt %" PRId64, sequence,
                             expected - 1);
    return 0;
}

/* A receipt that is given twice counts once. Returns the last step. */
static struct json_object *check_chain(struct history *history)
{
    struct json_object *chain = must(json_object_new_array()), *before = NULL;
    struct error error;

    json_object_array_sort(history->steps, by_sequence);
    for (size_t i = 0; i < list_length(history->steps); i++) {
        struct json_object *step = json_object_array_get_idx(history->steps, i);

        if (before && has_text(step, "digest", get_string(before, "digest")))
            continue;
        if (check_link(before, step, &error) < 0)
            add_problem(history, &error);
        json_object_array_add(chain, json_object_get(step));
        before = step;
    }
    json_object_put(history->steps);
    history->steps = chain;
    return before;
}

static void print_command(struct json_object *step, const char *sequence, const char *time)
{
    const char *code = get_field(step, "exit_code") ? "exit_code" : "signal";
    char ending[64], bytes[64] = "";

    (void)snprintf(ending, sizeof ending, "%s %s", text_or(step, "outcome", "?"),
                   get_field(step, code) ? value_text(get_field(step, code)) : "");
    bool builtin = json_object_get_boolean(get_field(step, "builtin"));
    if (builtin)
        (void)snprintf(bytes, sizeof bytes, ", %" PRId64 " bytes in, %" PRId64 " out", get_integer(step, "stdin"),
                       get_integer(step, "stdout"));
    const char *made = get_string(get_field(step, "image"), "digest");
    print_line(STEP_ROW "%s%s%s%s%s", sequence, time, ending, builtin ? "tool " : "",
               value_text(get_field(step, "argv")), json_object_get_boolean(get_field(step, "argv_cut")) ? "..." : "",
               made ? ", which made the image " : bytes, made ? made : "",
               list_length(get_field(step, "alongside")) > 0 ? " (beside others)" : "");
}

static void print_event(struct json_object *step, const char *sequence, const char *time)
{
    const char *event = get_string(step, "event"), *image = text_or(step, "started_from", "");
    const char *from = *image ? ", from the image " : "";

    if (strcmp(event, "opened") == 0)
        print_line(STEP_ROW "%s%s%s, with the scope %s", sequence, time, event, "by ", text_or(step, "key_name", "?"),
                   from, image, value_text(get_field(step, "scope")));
    else if (strcmp(event, "resumed") == 0)
        print_line(STEP_ROW "%s%s", sequence, time, event, "measured afresh", from, image);
    else if (get_integer(step, "unfinished") > 0)
        print_line(STEP_ROW "%s; commands with no receipt: %" PRId64, sequence, time, event,
                   "reason: ", text_or(step, "reason", "not recorded"), get_integer(step, "unfinished"));
    else
        print_line(STEP_ROW "%s", sequence, time, event, "reason: ", text_or(step, "reason", "not recorded"));
}

static void print_steps(struct json_object *steps)
{
    struct json_object *first = json_object_array_get_idx(steps, 0);

    print_line("Session %s", get_string(first, "session"));
    print_line(STEP_ROW, "", "TIME", "OUTCOME", "WHAT");
    for (size_t i = 0; i < list_length(steps); i++) {
        struct json_object *step = json_object_array_get_idx(steps, i);
        const char *sequence = value_text(get_field(step, "sequence"));
        char time[32];

        (void)snprintf(time, sizeof time, "%.19sZ", text_or(step, "time", text_or(step, "released_at", "?")));
        if (get_string(step, "event"))
            print_event(step, sequence, time);
        else
            print_command(step, sequence, time);
    }
}

int history_report(struct history *history, const struct public_key *key, bool json)
{
    bool sealed = has_text(check_chain(history), "event", "closed");
    size_t problems = list_length(history->problems);
    int64_t unfinished = 0;

    for (size_t i = 0; i < list_length(history->steps); i++)
        unfinished += (uint32_t)get_integer(json_object_array_get_idx(history->steps, i), "unfinished");
    if (json) {
        auto_json struct json_object *findings = must(json_object_new_object());
        put_bool(findings, "ok", problems == 0);
        put_field(findings, "problems", json_object_get(history->problems));
        put_bool(findings, "sealed", sealed);
        put_integer(findings, "unfinished", unfinished);
        put_field(findings, "history", json_object_get(history->steps));
        return print_json(findings, problems > 0);
    }
    if (list_length(history->steps) > 0)
        print_steps(history->steps);
    (void)fflush(stdout);
    for (size_t i = 0; i < problems; i++)
        say("not verified: %s", json_object_get_string(json_object_array_get_idx(history->problems, i)));
    if (problems > 0)
        return 1;
    putchar('\n');
    print_line("Verified: signed by the key %s, with no gap.", key->id);
    if (unfinished > 0)
        print_line("The daemon crashed, and %" PRId64 " more command%s ran with no receipt; see its audit log.",
                   unfinished, unfinished == 1 ? "" : "s");
    if (!sealed)
        puts("It is not sealed: there is no close, so later commands may be missing.");
    else
        printf("The close seals it: nothing %s in the session.\n", unfinished > 0 ? "ran later" : "else ran");
    return 0;
}

void history_clear(struct history *history)
{
    json_object_put(history->steps);
    json_object_put(history->problems);
}
