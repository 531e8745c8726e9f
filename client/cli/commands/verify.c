#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/evidence/history.h"
#include "client/cli/evidence/receipt_file.h"
#include "client/cli/evidence/statement.h"
#include "client/cli/evidence/trusted.h"
#include "client/cli/flags/arguments.h"
#include "client/cli/print/pairs.h"
#include "client/cli/print/terminal.h"
#include "proto/base/text.h"
#include "proto/wire/receipt.h"

#include <inttypes.h>
#include <sys/stat.h>

#define INPUT_MAX_BYTES (512 * MIB) /* the receipts of 100,000 commands */

struct verify {
    const char *key, *request, *dir;
    bool json;
    struct json_object *paths; /* {SUBJECT: PATH} */
};

static int set_stream(void *target, const struct flag *flag, const char *value, UNUSED struct error *error)
{
    put_string(((struct verify *)target)->paths, flag->name + strlen("--"), value);
    return 0;
}

static int set_file(void *target, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    const char *equals = strchr(value, '=');
    auto_free char *subject = NULL;

    if (!equals || equals == value || !equals[1])
        return error_invalid(error, "write NAME=FILE: the collected file's name, then your copy of it");
    if (asprintf(&subject, RECEIPT_FILE_PREFIX "%.*s", (int)(equals - value), value) < 0)
        abort();
    put_string(((struct verify *)target)->paths, subject, equals + 1);
    return 0;
}

static const struct flag verify_flags[] = {
    { "--key", "PUB", "the daemon's receipt.pub, or a folder of hosts' NAME.pub files (required)", flag_set_text,
      offsetof(struct verify, key) },
    { "--request", "FILE", "compare the request, and show its command (default: RECEIPT.request)", flag_set_text,
      offsetof(struct verify, request) },
    { "--stdin", "FILE", "compare the program's input", set_stream },
    { "--stdout", "FILE", "compare its output", set_stream },
    { "--stderr", "FILE", "compare its error output", set_stream },
    { "--file", "NAME=FILE", "compare one collected file", set_file },
    { "--dir", "DIR", "compare every collected file with its copy in DIR", flag_set_text,
      offsetof(struct verify, dir) },
    { "--json", NULL, "print {ok, problems, matched, statement}", flag_set_true, offsetof(struct verify, json) },
    { 0 },
};

/* The receipt in whatever the user saved. *result is set if that is a run's result. */
static struct json_object *find_receipt(struct json_object *saved, struct json_object **result)
{
    struct json_object *holder = get_field(saved, "result") ? get_field(saved, "result") : saved;

    if (holder == saved && get_field(saved, "error"))
        return get_field(get_field(get_field(saved, "error"), "data"), "receipt");
    if (!get_field(holder, "receipt"))
        return holder;
    if (holder != saved || !get_field(saved, "seq")) /* an audit record has one */
        *result = holder;
    return get_field(holder, "receipt");
}

/* The request that was saved beside the receipt, or NULL. */
static char *saved_request(const char *receipt)
{
    char *path = NULL;
    struct stat status;

    if (asprintf(&path, "%s" REQUEST_FILE_ENDING, receipt) < 0)
        abort();
    if (strcmp(receipt, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static void compare_all(const struct verify *verify, struct statement *statement, struct json_object *result)
{
    if (result)
        statement_check_result(statement, result);
    if (verify->request)
        statement_check_request(statement, verify->request);
    if (verify->dir)
        statement_check_folder(statement, verify->dir);
    json_object_object_foreach(verify->paths, subject, path)
        statement_check_file(statement, subject, json_object_get_string(path));
}

static void print_run(const struct statement *statement)
{
    static const char *const rows[] = { "run",     "key_name",  "key",     "audience",   "released_at",
                                        "outcome", "exit_code", "signal",  "exec_errno", "killed_by",
                                        "cgroup",  "session",   "sequence" };
    struct json_object *run = statement->predicate;

    puts("Run");
    struct json_object *argv = statement->argv || json_object_get_boolean(get_field(run, "argv_cut"))
                                   ? statement->argv
                                   : get_field(run, "argv");
    print_line("  %-13s %s", "command", argv ? value_text(argv) : "(--request FILE shows it)");
    for (size_t i = 0; i < COUNT(rows); i++)
        if (get_field(run, rows[i]))
            print_line("  %-13s %s", rows[i], value_text(get_field(run, rows[i])));
    const char *image = get_string(get_field(get_field(run, "controls"), "root"), "image");
    if (image)
        print_line("  %-13s %s", "image", image);
    if (get_field(run, "image"))
        print_line("  %-13s %s, named %s", "job's image", text_or(get_field(run, "image"), "digest", "?"),
                   text_or(get_field(run, "image"), "name", "?"));
    if (get_field(run, "failure"))
        print_pairs("  ", "failure", get_field(run, "failure"));
    print_pairs("  ", "usage", get_field(run, "usage"));
    print_pairs("  ", "limits", get_field(run, "limits"));
    for (size_t i = 0; i < list_length(get_field(run, "denied")); i++)
        print_pairs("  ", "denied", json_object_array_get_idx(get_field(run, "denied"), i));

    puts("\nControls, as measured before release");
    if (field_count(get_field(run, "controls")) > 0) {
        json_object_object_foreach(get_field(run, "controls"), control, measured)
            print_pairs("  ", control, measured);
    }
    puts("\nSubjects");
    json_object_object_foreach(statement->subjects, subject, sha256)
        print_line("  %-13s %s  %s", get_field(statement->matched, subject) ? "matches" : "not compared",
                   value_text(sha256), subject);
}

static int report(const struct verify *verify, const struct statement *statement, const struct trusted *keys)
{
    size_t problems = list_length(statement->problems);

    if (verify->json) {
        auto_json struct json_object *findings = must(json_object_new_object());
        put_bool(findings, "ok", problems == 0);
        put_field(findings, "problems", json_object_get(statement->problems));
        struct json_object *matched = put_array(findings, "matched");
        if (statement->matched) {
            json_object_object_foreach(statement->matched, subject, flag)
                if (flag)
                    append_string(matched, subject);
        }
        if (keys->is_folder && keys->signer)
            put_string(findings, "host", keys->signer->name);
        put_field(findings, "statement", json_object_get(statement->subjects ? statement->json : NULL));
        return print_json(findings, problems > 0);
    }
    for (size_t i = 0; i < problems; i++)
        say("not verified: %s", json_object_get_string(json_object_array_get_idx(statement->problems, i)));
    if (problems > 0)
        return 1;
    print_run(statement);
    putchar('\n');
    if (keys->is_folder && keys->signer)
        print_line("Verified: signed by the host %s, with the key %s.", keys->signer->name, keys->signer->key.id);
    else
        print_line("Verified: signed by the key %s.", keys->keys[0].key.id);
    return 0;
}

/* Adds the receipts of a file that has one on each line. Returns 0, and adds nothing, if it is another kind of file. */
static int add_lines(struct history *history, const char *path, const struct bytes *text, struct trusted *keys)
{
    size_t number = 0, count = 0;

    for (const char *at = (const char *)text->data, *end; *at; at = end + (*end == '\n')) {
        auto_json struct json_object *saved = NULL;
        struct json_object *result;
        struct error error, origin;

        end = strchrnul(at, '\n');
        error_invalid(&origin, "%s:%zu", file_label(path), ++number);
        if (at + strspn(at, " \t\r") == end)
            continue;
        int status = json_parse_object(at, (size_t)(end - at), &saved, &error);
        if (count++ == 0 && (status < 0 || !end[strspn(end, " \t\r\n")]))
            return 0;
        history_add(history, find_receipt(saved, &result), keys, origin.message);
    }
    return count > 0;
}

/* Each file's receipts go to the history, unless there is only one receipt in all, which is left in *single. */
static int read_receipts(char *const *paths, struct trusted *keys, struct history *history, struct json_object **single,
                         struct error *error)
{
    for (size_t i = 0; paths[i]; i++) {
        auto_json struct json_object *saved = NULL;
        struct json_object *result;
        struct bytes text;

        if (text_read_file(paths[i], INPUT_MAX_BYTES, &text, error) < 0)
            return -1;
        auto_free uint8_t *data = text.data;
        if (add_lines(history, paths[i], &text, keys))
            continue;
        if (json_parse_object(data, text.size, &saved, error) < 0)
            return error_prefix(error, "%s", file_label(paths[i]));
        if (paths[1])
            history_add(history, find_receipt(saved, &result), keys, file_label(paths[i]));
        else
            *single = json_object_get(saved);
    }
    return 0;
}

static int verify_history(const struct verify *verify, struct history *history, const struct trusted *keys)
{
    if (verify->request || verify->dir || field_count(verify->paths) > 0)
        usage_error(&command_verify, "files are compared with one command's receipt, not with a session's history");
    return history_report(history, &(keys->signer ?: keys->keys)->key, verify->json);
}

static int verify_main(int argc, char **argv)
{
    __attribute__((cleanup(statement_clear))) struct statement statement = { 0 };
    __attribute__((cleanup(history_clear))) struct history history = { 0 };
    auto_json struct json_object *paths = must(json_object_new_object());
    auto_json struct json_object *saved = NULL;
    struct json_object *result = NULL;
    struct verify verify = { .paths = paths };
    const struct flag_group groups[] = { { verify_flags, &verify }, { 0 } };
    __attribute__((cleanup(trusted_clear))) struct trusted keys = { 0 };
    struct error error;

    arguments_parse(&command_verify, groups, argc, argv);
    if (!verify.key)
        usage_error(&command_verify, "--key is missing: give receipt.pub from the daemon's state folder");
    if (trusted_load(verify.key, &keys, &error) < 0 || read_receipts(argv, &keys, &history, &saved, &error) < 0)
        return fail(&error);
    if (!saved)
        return verify_history(&verify, &history, &keys);
    int status = trusted_open(&keys, &statement, find_receipt(saved, &result), &error);
    if (status == 0 && statement_is_event(&statement)) {
        history_add(&history, find_receipt(saved, &result), &keys, file_label(argv[0]));
        return verify_history(&verify, &history, &keys);
    }
    auto_free char *beside = verify.request ? NULL : saved_request(argv[0]);
    if (beside)
        verify.request = beside;
    if (status == 0) {
        if (saved != result)
            statement_check_wrapper(&statement, saved);
        compare_all(&verify, &statement, result);
    } else {
        statement.problems = must(json_object_new_array());
        append_string(statement.problems, error.message);
    }
    return report(&verify, &statement, &keys);
}

const struct command command_verify = {
    .name = "verify",
    .synopsis = "RECEIPT... --key PUB [OPTIONS]",
    .summary = "check a receipt, and show what ran under which controls",
    .details = "Checks a receipt's signature, with no daemon, and compares it with the files that you give.\n"
               "RECEIPT may also be a whole result, whose fields, streams and files are then compared too.\n"
               "Given a session's receipts, in many files or one a line, it shows their history or the gap.\n"
               "Exits 0 if everything holds, and 1 if anything does not.",
    .examples = "  sallyport run --standalone --receipt receipt.json -- date > out.txt\n"
                "  sallyport verify receipt.json --key receipt.json.pub --stdout out.txt\n"
                "  sallyport verify result.json --key receipt.pub --request job.envelope\n"
                "  sallyport session receipts work | sallyport verify - --key receipt.pub\n",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .main = verify_main,
};
