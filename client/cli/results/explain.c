#include "client/cli/results/explain.h"

#include "client/cli/base/exit_status.h"
#include "client/cli/base/fields.h"
#include "client/cli/flags/request_flags.h"
#include "client/cli/print/spelling.h"
#include "client/cli/print/terminal.h"
#include "proto/base/utf8.h"
#include "proto/scope/scope.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#define LISTED_MAX 6 /* names in one line; --json has them all */

enum { EXIT_TIMEOUT = 124, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127, EXIT_KILLED = 128 + SIGKILL };

/* Appends to *line, which starts as NULL. */
static PRINTF_LIKE(2) void add(char **line, const char *format, ...)
{
    auto_free char *part = NULL;
    size_t length = *line ? strlen(*line) : 0;
    va_list values;

    va_start(values, format);
    int size = vasprintf(&part, format, values);
    va_end(values);
    if (size < 0)
        abort();
    utf8_make_printable(part);
    *line = must(realloc(*line, length + (size_t)size + 1));
    memcpy(*line + length, part, (size_t)size + 1);
}

static const struct limit_outcome {
    const char *outcome, *phrase;
    enum limit limit;
    int status;
} limit_outcomes[] = {
    { "wall_timeout", "timed out at the wall-clock limit", LIMIT_WALL_MS, EXIT_TIMEOUT },
    { "cpu_timeout", "timed out at the CPU limit", LIMIT_CPU_MS, EXIT_TIMEOUT },
    { "memory_limit", "was killed at the memory limit", LIMIT_MEMORY_BYTES, EXIT_KILLED },
    { "output_limit", "was killed at the output limit", LIMIT_OUTPUT_BYTES, EXIT_KILLED },
};

static const struct limit_outcome *find_limit_outcome(struct json_object *result)
{
    for (size_t i = 0; i < COUNT(limit_outcomes); i++)
        if (has_text(result, "outcome", limit_outcomes[i].outcome))
            return &limit_outcomes[i];
    return NULL;
}

bool result_was_not_found(struct json_object *result)
{
    return get_integer(result, "exec_errno") == ENOENT && strcmp(text_or(result, "exec_step", "exec"), "exec") == 0;
}

int result_exit_status(struct json_object *result)
{
    const struct limit_outcome *limited = find_limit_outcome(result);

    if (limited)
        return limited->status;
    if (has_text(result, "outcome", "exited") && get_field(result, "exit_code"))
        return (int)(get_integer(result, "exit_code") & 0xff);
    if (has_text(result, "outcome", "signaled"))
        return 128 + (int)(get_integer(result, "signal") & 0x7f);
    if (has_text(result, "outcome", "exec_failed"))
        return result_was_not_found(result) ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    return has_text(result, "outcome", "cancelled") ? EXIT_KILLED : EXIT_OURS;
}

/* A quarter of the run or more. The figure is a sum over threads, so a program can also have crowded itself. */
static void add_long_wait(char **line, struct json_object *result)
{
    struct json_object *usage = get_field(result, "usage");
    int64_t wait_us = get_integer(usage, "cpu_wait_us");

    if (wait_us < 1000 || wait_us < get_integer(usage, "wall_us") / 4)
        return;
    add(line, "; its threads waited %s for a processor", spell(UNIT_MS, (uint64_t)wait_us / 1000).text);
    if (!get_integer(get_field(get_field(result, "controls"), "rlimits"), "cpus"))
        add(line, ", and with --cpus runs take turns at the cores");
}

static void add_limit(char **line, struct json_object *result, const struct limit_outcome *limited)
{
    const struct limit_spec *spec = &limit_specs[limited->limit];
    struct json_object *limits = get_field(result, "limits");

    add(line, " %s", limited->phrase);
    if (get_field(limits, spec->name))
        add(line, " of %s", spell(spec->unit, (uint64_t)get_integer(limits, spec->name)).text);
    add(line, " (%s); %s raises it", limited->outcome, limit_flag_name(spec->name));
    if (limited->limit == LIMIT_WALL_MS)
        add_long_wait(line, result);
}

static void add_signal(char **line, int number)
{
    add(line, " was killed by signal %d", number);
    if (sigabbrev_np(number))
        add(line, " (SIG%s, %s)", sigabbrev_np(number), sigdescr_np(number));
    if (number == SIGXFSZ)
        add(line, "; --file-size raises the limit");
    if (number == SIGXCPU)
        add(line, "; --cpu-time raises the limit");
}

static void add_exec_failure(char **line, struct json_object *result)
{
    int errnum = (int)get_integer(result, "exec_errno");
    const char *cause = strerror(errnum);

    if (result_was_not_found(result))
        add(line, " was not found in the sandbox (or its interpreter was not); --file, --workspace or --mount brings "
                  "it in");
    else if (has_text(result, "exec_step", "cwd"))
        add(line, " did not start: cannot enter the folder that --cwd names: %s", cause);
    else if (has_text(result, "exec_step", "files"))
        add(line, " did not start: cannot write the files that --file names: %s", cause);
    else if (has_text(result, "exec_step", "stdin") && (errnum == EFBIG || errnum == ETIME))
        add(line,
            " did not start: --stdin-file takes up to %llu MiB, if the host can hash that in time; have the program "
            "open a larger file itself: %s",
            STDIN_FILE_MAX_BYTES / MIB, cause);
    else if (has_text(result, "exec_step", "stdin"))
        add(line, " did not start: --stdin-file must name a regular file inside the sandbox, such as one of --file: %s",
            cause);
    else
        add(line, " cannot be executed: %s", cause);
}

char *explain_outcome(struct json_object *result, const char *program)
{
    const struct limit_outcome *limited = find_limit_outcome(result);
    const char *outcome = text_or(result, "outcome", "none");
    char *line = NULL;

    if (strcmp(outcome, "exited") == 0)
        return NULL;
    add(&line, "%.200s", program);
    if (limited)
        add_limit(&line, result, limited);
    else if (strcmp(outcome, "signaled") == 0)
        add_signal(&line, (int)get_integer(result, "signal"));
    else if (strcmp(outcome, "exec_failed") == 0)
        add_exec_failure(&line, result);
    else if (has_text(result, "killed_by", "overload"))
        add(&line, " was cancelled because all sandboxes together ran short of memory, and this key's held the most; "
                   "run fewer at once, or see max_memory_bytes in the daemon's settings");
    else if (has_text(result, "killed_by", "guard"))
        add(&line, " was cancelled because the host removed or replaced a hidden or protected path");
    else if (strcmp(outcome, "cancelled") == 0)
        add(&line, " was cancelled (by: %s)", text_or(result, "killed_by", "unknown"));
    else if (strcmp(outcome, "lost") == 0)
        add(&line, " was lost: its sandbox ended without a verdict; the daemon's log may say why");
    else
        add(&line, " ended with an outcome that this client does not know: %s", outcome);
    return line;
}

char *explain_cut_stderr(struct json_object *result)
{
    int64_t dropped = get_integer(result, "stderr_dropped_bytes");
    char *line = NULL;

    if (dropped > 0)
        add(&line, "stderr was cut at %s, and %" PRId64 " more bytes were dropped; --stderr-limit raises the limit",
            spell(UNIT_BYTES, (uint64_t)get_integer(get_field(result, "limits"), "stderr_bytes")).text, dropped);
    return line;
}

static const struct {
    const char *hint, *advice;
} syscall_hints[] = {
    { "debug", "--syscalls debug allows it" },
    { "listen", "--bind-port allows it" },
    { "setuid", "no setuid or setgid bit may be set in an rw workspace" },
    { "unix_socket",
      "Unix sockets could reach the host through a shared network or a mounted folder; try :overlay in place of :rw" },
    { "network", "this kind of socket is not available" },
};

static void add_denial(char **line, struct json_object *denial)
{
    const char *host = get_string(denial, "host");
    const char *limit = get_string(denial, "limit");

    if (limit)
        add(line, "going over the %s limit", limit);
    else
        add(line, "%s", host ? host : text_or(denial, "syscall", "something that this client does not know"));
    if (get_integer(denial, "count") > 1)
        add(line, " x%" PRId64, get_integer(denial, "count"));
    if (get_string(denial, "secret"))
        add(line,
            " the secret %s (only a header to a host that it is bound to gets it, and only by HTTPS unless that is an "
            "address)",
            get_string(denial, "secret"));
    else if (has_text(denial, "reason", "host_header"))
        add(line, " (named as the Host of a request to another, which gets a secret)");
    else if (has_text(denial, "reason", "certificate"))
        add(line, " (it gets a secret, and its certificate is not valid; the daemon's SSL_CERT_FILE can name a private "
                  "authority)");
    else if (host && has_text(denial, "reason", "tls_name"))
        add(line, " (named in a TLS handshake with another host)");
    else if (host && has_text(denial, "reason", "lookup"))
        add(line, " (--allow %s:PORT allows it; HTTPS is port 443)", host);
    else if (host && (strncmp(host, "127.", 4) == 0 || strncmp(host, "[::1]:", 6) == 0) && !get_field(denial, "reason"))
        add(line, " (nothing listens there in the sandbox; if the host's port is meant, --allow %s opens it)", host);
    else if (host)
        add(line, " (--allow %s allows it)", text_or(denial, "rule", host));
    if (limit && limit_flag_name(limit))
        add(line, " (%s raises it)", limit_flag_name(limit));
    for (size_t i = 0; i < COUNT(syscall_hints); i++)
        if (has_text(denial, "hint", syscall_hints[i].hint))
            add(line, " (%s)", syscall_hints[i].advice);
}

static void add_remainder(char **line, size_t total, size_t listed)
{
    if (total > listed)
        add(line, " and %zu more", total - listed);
}

char *explain_denials(struct json_object *result)
{
    struct json_object *denied = get_field(result, "denied");
    char *line = NULL;
    size_t listed = 0;

    /* Those that come with advice go first, so that a long list cannot crowd them out. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < list_length(denied) && listed < LISTED_MAX; i++) {
            struct json_object *denial = json_object_array_get_idx(denied, i);
            bool has_advice = !get_field(denial, "syscall") || get_field(denial, "hint");
            if (has_advice == (pass == 0)) {
                add(&line, "%s", listed++ ? ", " : "the sandbox denied ");
                add_denial(&line, denial);
            }
        }
    }
    add_remainder(&line, list_length(denied), listed);
    return line;
}

char *explain_omissions(struct json_object *result)
{
    struct json_object *omitted = get_field(result, "omitted");
    size_t listed = MIN(list_length(omitted), LISTED_MAX);
    char *line = NULL;

    if (listed == 0)
        return NULL;
    for (size_t i = 0; i < listed; i++) {
        struct json_object *entry = json_object_array_get_idx(omitted, i);
        const char *reason = text_or(entry, "reason", "unknown");
        add(&line, "%s%.200s (%s", i ? ", " : "not collected: ", text_or(entry, "path", "?"), reason);
        if (limit_flag_name(reason))
            add(&line, "; %s raises it", limit_flag_name(reason));
        add(&line, ")");
    }
    add_remainder(&line, MAX((size_t)get_integer(result, "omitted_count"), list_length(omitted)), listed);
    return line;
}

char *explain_unmatched(struct json_object *answer)
{
    struct json_object *rules = get_field(answer, "unmatched");
    char *line = NULL;

    for (size_t i = 0; i < list_length(rules); i++) {
        struct json_object *rule = json_object_array_get_idx(rules, i);
        const char *kind = get_field(rule, "hide") ? "hide" : "protect";
        add(&line, "%s--%s %s", i ? ", " : "nothing in the workspace matches ", kind, text_or(rule, kind, "?"));
    }
    return line;
}

char *explain_changes(struct json_object *result)
{
    static const char *const kinds[] = { "added", "changed", "deleted" };
    struct json_object *changes = get_field(result, "changes");
    char *line = NULL;

    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        struct json_object *paths = get_field(changes, kinds[kind]);
        size_t listed = MIN(list_length(paths), LISTED_MAX / 2);
        if (listed == 0)
            continue;
        add(&line, "%s%zu %s (", line ? ", " : "overlay: ", list_length(paths), kinds[kind]);
        for (size_t i = 0; i < listed; i++) {
            const char *path = json_object_get_string(json_object_array_get_idx(paths, i));
            add(&line, "%s%.200s", i ? ", " : "", path ? path : "?");
        }
        add_remainder(&line, list_length(paths), listed);
        add(&line, ")");
    }
    if (get_field(changes, "complete") && !json_object_get_boolean(get_field(changes, "complete")))
        add(&line, "%sthe list of changes is incomplete", line ? "; " : "overlay: ");
    return line;
}

char *explain_refusal(struct json_object *refusal)
{
    struct json_object *data = get_field(refusal, "data");
    char *line = NULL;

    add(&line, "refused (%s): %s", text_or(data, "reason", "no reason given"), text_or(refusal, "message", ""));
    if (has_text(data, "control", "cgroup"))
        add(&line, "; `sallyport run --no-cgroup` accepts a sandbox without one");
    return line;
}

int report_refusal(struct json_object *refusal, bool json)
{
    auto_json struct json_object *wrapped = must(json_object_new_object());
    auto_free char *line = explain_refusal(refusal);

    say("%s", line);
    put_field(wrapped, "error", json_object_get(refusal));
    return json ? print_json(wrapped, EXIT_OURS) : EXIT_OURS;
}

struct json_object *refusal_of_error(const struct error *error)
{
    struct json_object *refusal = must(json_object_new_object());

    put_integer(refusal, "code", -32000);
    put_string(refusal, "message", error->message);
    put_string(put_object(refusal, "data"), "reason", reason_name(error->reason));
    return refusal;
}
