/* The two records of a run, each kept in step with its spent id so that SIGKILL may come between any two writes. */
#include "daemon/audit/parts.h"
#include "daemon/run/run.h"

#define ARGV_MAX_BYTES (64 * KIB)

static struct json_object *name_run(const struct run *run)
{
    struct json_object *fields = must(json_object_new_object());

    put_string(fields, "run", run->admitted.id);
    put_string(fields, "key", run->admitted.key_id);
    put_string(fields, "key_name", run->admitted.key_name);
    return fields;
}

/* How much of `text`, in whole characters, fits in *room once it is escaped. */
static size_t fit(const char *text, size_t *room)
{
    size_t size = 0;

    for (; text[size]; size++) {
        size_t cost = (uint8_t)text[size] < ' ' ? 6 : text[size] == '"' || text[size] == '\\' ? 2 : 1;
        if (cost > *room)
            break;
        *room -= cost;
    }
    while (size > 0 && ((uint8_t)text[size] & 0xc0) == 0x80)
        size--;
    return size;
}

/* Returns whether all of it was put. */
static bool put_argv(struct json_object *fields, const struct task *task, size_t room)
{
    const size_t punctuation = strlen("\"\",");
    struct json_object *argv = put_array(fields, "argv");

    for (size_t i = 0; i < task->arg_count; i++) {
        if (room < punctuation)
            return false;
        room -= punctuation;
        size_t size = fit(task->args[i], &room);
        auto_free char *kept = must(strndup(task->args[i], size));
        append_string(argv, kept);
        if (task->args[i][size])
            return false;
    }
    return true;
}

static void mark_cut(struct json_object *fields, const char *name)
{
    struct json_object *cut = get_field(fields, "cut");

    append_string(cut ? cut : put_array(fields, "cut"), name);
}

/* The record's text, without its field `bulk` if it would be too long with it. */
static const char *text_within(struct json_object *fields, const char *bulk, size_t max_bytes, size_t *size)
{
    const char *text = json_text(fields, size);

    if (*size <= max_bytes)
        return text;
    json_object_object_del(fields, bulk);
    mark_cut(fields, bulk);
    return json_text(fields, size);
}

static int record_release(struct audit *audit, struct run *run)
{
    const struct request *request = &run->admitted.request;
    struct json_object *scope = get_field(request->json, "scope");
    auto_json struct json_object *fields = name_run(run);
    size_t max_bytes = chain_fields_max_bytes(&audit->chain), size;

    put_integer(fields, "peer_uid", run->peer_uid);
    put_string(fields, "request_sha256", run->admitted.digest);
    put_field(fields, "scope", scope ? json_object_get(scope) : must(json_object_new_object()));
    if (!put_argv(fields, &request->task, MIN(max_bytes / 2, ARGV_MAX_BYTES))) {
        put_integer(fields, "argv_count", (int64_t)request->task.arg_count);
        mark_cut(fields, "argv");
    }
    const char *text = text_within(fields, "scope", max_bytes, &size);

    run->entry->state = LEDGER_RUNNING;
    run->entry->place = chain_next_place(&audit->chain, size);
    return spent_write(&audit->spent, run->entry) < 0 ? -1 : chain_append(&audit->chain, "released", text, size);
}

int audit_release(struct run *run, struct error *error)
{
    struct audit *audit = run->daemon->audit;

    errno = sealer_failure(audit->chain.sealer);
    if (errno == 0 && audit_catch_up(audit) == 0 && record_release(audit, run) == 0)
        return audit_observe(audit, 0);
    audit_observe(audit, -1);
    spent_erase(&audit->spent, run->entry);
    return error_set(error, REASON_AUDIT_UNAVAILABLE,
                     "the run cannot be recorded in the audit log (%s), so it was not started; once the operator has "
                     "seen to the disk of the daemon's state folder, send the request again",
                     strerror(errno));
}

/* The log's last record is the one that ends this run. */
static void settle(struct audit *audit, struct ledger_entry *entry)
{
    entry->owed = false;
    entry->place = audit->chain.last_place;
    spent_write(&audit->spent, entry);
    ledger_settle(audit->daemon->ledger, entry);
}

static void set_outcome(struct ledger_entry *entry, enum outcome outcome)
{
    entry->run = NULL;
    entry->outcome = (uint8_t)outcome;
    entry->state = outcome == OUTCOME_LOST ? LEDGER_LOST : LEDGER_FINISHED;
}

void audit_finish(struct run *run, struct json_object *result)
{
    struct audit *audit = run->daemon->audit;
    struct ledger_entry *entry = run->entry;
    auto_json struct json_object *fields = name_run(run);
    size_t size;

    put_string(fields, "outcome", outcome_names[run->verdict.outcome]);
    put_field(fields, "exit_code", json_object_get(get_field(result, "exit_code")));
    put_field(fields, "receipt", json_object_get(get_field(result, "receipt")));
    const char *text = text_within(fields, "receipt", chain_fields_max_bytes(&audit->chain), &size);

    set_outcome(entry, run->verdict.outcome);
    if (audit_catch_up(audit) == 0 && chain_append(&audit->chain, "finished", text, size) == 0) {
        settle(audit, entry);
        return;
    }
    audit_observe(audit, -1);
    entry->owed = true;
    spent_write(&audit->spent, entry);
    TAILQ_INSERT_TAIL(&audit->owed_ends, entry, link);
}

/* A run's last record is written before its slot, so the log's last record, and no other, may be news to a slot. */
static bool ended_in_last_record(struct audit *audit, struct ledger_entry *entry)
{
    auto_json struct json_object *record = chain_read(&audit->chain, audit->chain.last_place, entry->id);
    const char *name = get_string(record, "outcome");

    for (int outcome = 0; name && outcome < OUTCOME_COUNT; outcome++)
        if (strcmp(name, outcome_names[outcome]) == 0)
            set_outcome(entry, outcome);
    return name != NULL;
}

void runs_restore(void *context, struct ledger_entry *entry)
{
    struct audit *audit = context;

    if (entry->state != LEDGER_RUNNING && !entry->owed) {
        ledger_settle(audit->daemon->ledger, entry);
    } else if (ended_in_last_record(audit, entry)) {
        settle(audit, entry);
    } else {
        if (!entry->owed)
            set_outcome(entry, OUTCOME_LOST);
        TAILQ_INSERT_TAIL(&audit->owed_ends, entry, link);
    }
}

int runs_catch_up(struct audit *audit)
{
    for (struct ledger_entry *entry; (entry = TAILQ_FIRST(&audit->owed_ends));) {
        auto_json struct json_object *released = chain_read(&audit->chain, entry->place, entry->id);
        auto_json struct json_object *fields = must(json_object_new_object());
        size_t size;

        put_string(fields, "run", entry->id);
        put_string(fields, "key", get_string(released, "key"));
        put_string(fields, "key_name", get_string(released, "key_name"));
        put_string(fields, "outcome", outcome_names[entry->outcome]);
        const char *text = json_text(fields, &size);
        if (chain_append(&audit->chain, entry->owed ? "unrecorded" : "lost", text, size) < 0)
            return -1;
        TAILQ_REMOVE(&audit->owed_ends, entry, link);
        settle(audit, entry);
    }
    return 0;
}

struct json_object *audit_find_receipt(struct audit *audit, const struct ledger_entry *entry)
{
    auto_json struct json_object *record = entry->run ? NULL : chain_read(&audit->chain, entry->place, entry->id);

    return json_object_get(get_field(record, "receipt"));
}

void audit_forget(struct audit *audit, const struct ledger_entry *entry)
{
    spent_recycle(&audit->spent, entry->slot);
}
