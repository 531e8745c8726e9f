#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/config.h"
#include "client/cli/print/spelling.h"
#include "client/cli/print/terminal.h"
#include "client/cli/runs/client.h"
#include "proto/base/utf8.h"

#include <inttypes.h>

#define RUN_ROW "%-32s  %-12s  %-8s  %7s  %7s  %7s  %s"

static const struct flag status_flags[] = {
    { "--json", NULL, "print the daemon's answer as it is", flag_set_true },
    { 0 },
};

static struct spelling spell_field(struct json_object *object, const char *name, enum limit_unit unit, int64_t divisor)
{
    if (!get_field(object, name))
        return (struct spelling){ "-" };
    return spell(unit, (uint64_t)(get_integer(object, name) / divisor));
}

static void print_counts(const char *title, struct json_object *counts)
{
    char text[1024] = "";

    if (field_count(counts) > 0) {
        json_object_object_foreach(counts, name, count) {
            size_t used = strlen(text);
            if (json_object_get_int64(count) > 0)
                snprintf(text + used, sizeof text - used, "%s%s %" PRId64, used ? ", " : "", name,
                         json_object_get_int64(count));
        }
    }
    print_line("%-9s %s", title, *text ? text : "none");
}

static void print_runs(struct json_object *runs)
{
    if (list_length(runs) == 0)
        return;
    printf("\n" RUN_ROW "\n", "RUN", "KEY", "STATE", "AGE", "MEMORY", "CPU", "PROGRAM");
    for (size_t i = 0; i < list_length(runs); i++) {
        struct json_object *run = json_object_array_get_idx(runs, i);
        print_line(RUN_ROW, text_or(run, "run", "-"), utf8_as_word(text_or(run, "key_name", "-")).text,
                   text_or(run, "state", "-"), spell_field(run, "age_ms", UNIT_MS, 1).text,
                   spell_field(run, "memory_bytes", UNIT_BYTES, 1).text, spell_field(run, "cpu_us", UNIT_MS, 1000).text,
                   text_or(run, "program", "-"));
    }
}

static void print_hosts(struct json_object *hosts)
{
    if (list_length(hosts) == 0)
        return;
    printf("\n%-32s  %-12s  %9s  %6s  %9s  %8s  %s\n", "HOST", "STATE", "RUNNING", "QUEUED", "SESSIONS", "ENDED",
           "VERSION");
    for (size_t i = 0; i < list_length(hosts); i++) {
        struct json_object *host = json_object_array_get_idx(hosts, i);
        char running[48], sessions[48];

        (void)snprintf(running, sizeof running, "%" PRId64 "/%" PRId64, get_integer(host, "running"),
                       get_integer(host, "max_running"));
        (void)snprintf(sessions, sizeof sessions, "%" PRId64 "/%" PRId64, get_integer(host, "sessions"),
                       get_integer(host, "max_sessions"));
        print_line("%-32s  %-12s  %9s  %6" PRId64 "  %9s  %8" PRId64 "  %s",
                   utf8_as_word(text_or(host, "audience", "-")).text, text_or(host, "state", "-"), running,
                   get_integer(host, "queued"), sessions, get_integer(host, "ended"), text_or(host, "version", "-"));
    }
}

static void print_shares(struct json_object *status)
{
    struct json_object *memory = get_field(status, "memory");

    if (memory)
        print_line("memory    %s of %s (runs ended for it: %" PRId64 ")",
                   spell_field(memory, "held_bytes", UNIT_BYTES, 1).text,
                   spell_field(memory, "max_bytes", UNIT_BYTES, 1).text, get_integer(memory, "overloads"));
    if (get_string(status, "cpu_not_shared"))
        print_line("cpu       not shared by key: %s", get_string(status, "cpu_not_shared"));
}

static void print_status(struct json_object *status)
{
    struct json_object *capacity = get_field(status, "capacity");
    struct json_object *pool = get_field(status, "pool");
    struct json_object *results = get_field(status, "results");

    print_line("%s %s, pid %" PRId64 "%s",
               get_field(status, "hosts") ? "gateway   sallyport-fleet" : "daemon    sallyportd",
               text_or(status, "version", "?"), get_integer(status, "pid"),
               json_object_get_boolean(get_field(status, "draining")) ? ", shutting down" : "");
    print_line("uptime    %s", spell_field(status, "uptime_ms", UNIT_MS, 1).text);
    print_line("audience  %s", text_or(status, "audience", "?"));
    if (get_string(status, "fleet"))
        print_line("fleet     %s", get_string(status, "fleet"));
    if (get_field(status, "nats"))
        print_line("nats      %s", text_or(get_field(status, "nats"), "server", "not connected"));
    print_line("cgroup    %s", text_or(status, "cgroup", "?"));
    print_line("running   %" PRId64 " of %" PRId64, get_integer(status, "running"),
               get_integer(capacity, "max_running"));
    print_line("queued    %" PRId64 " of %" PRId64, get_integer(status, "queued"), get_integer(capacity, "max_queued"));
    if (pool)
        print_line("warm      %" PRId64 " of %" PRId64 " (hits %" PRId64 ", misses %" PRId64 ")",
                   get_integer(pool, "waiting"), get_integer(capacity, "warm_sandboxes"), get_integer(pool, "hits"),
                   get_integer(pool, "misses"));
    if (get_field(status, "sessions"))
        print_line("sessions  %" PRId64 " of %" PRId64 " (paused %" PRId64 ")",
                   get_integer(get_field(status, "sessions"), "open"),
                   get_integer(get_field(status, "sessions"), "max"),
                   get_integer(get_field(status, "sessions"), "paused"));
    print_shares(status);
    if (results)
        print_line("results   %s unread, %s kept, %" PRId64 " undelivered",
                   spell_field(results, "unread_bytes", UNIT_BYTES, 1).text,
                   spell_field(results, "kept_bytes", UNIT_BYTES, 1).text, get_integer(results, "undelivered"));
    print_counts("outcomes", get_field(status, "outcomes"));
    print_counts("refusals", get_field(status, "refusals"));
    print_config(get_field(status, "config"));
    print_hosts(get_field(status, "hosts"));
    print_runs(get_field(status, "runs"));
}

static int status_main(int argc, char **argv)
{
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *status = NULL;
    bool json = false;
    const struct flag_group groups[] = { { socket_flags, &client }, { status_flags, &json }, { 0 } };
    struct error error;

    arguments_parse(&command_status, groups, argc, argv);
    if (client_connect(&client, &error) < 0 || client_ask_status(&client, &status, &error) < 0)
        return fail(&error);
    if (json)
        return print_json(status, 0);
    print_status(status);
    return 0;
}

const struct command command_status = {
    .name = "status",
    .synopsis = "[OPTIONS]",
    .summary = "show the daemon's capacity, live runs and counts",
    .details = "Shows uptime, capacity, every live run, and counts by outcome and refusal.\n"
               "For operators: root, the daemon's user and its operator group.",
    .examples = "  sallyport status\n"
                "  sallyport status --json | jq .runs\n",
    .main = status_main,
};
