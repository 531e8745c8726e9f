#include "daemon/core/audit/runs.h"

#define ARGV_MAX_BYTES (64 * KIB)

void audit_name_run(struct json_object *fields, const struct admitted *admitted)
{
    put_string(fields, "run", admitted->id);
    put_string(fields, "key", admitted->principal.key_id);
    put_string(fields, "key_name", admitted->principal.key_name);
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

bool audit_put_argv(struct json_object *fields, const struct task *task, size_t room)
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

struct json_object *audit_describe_request(const struct admitted *admitted)
{
    struct json_object *fields = must(json_object_new_object());

    audit_name_run(fields, admitted);
    put_integer(fields, "peer_uid", admitted->principal.peer_uid);
    put_string(fields, "request_sha256", admitted->digest);
    put_integer(fields, "issued_at", admitted->request.issued_at);
    put_integer(fields, "expires_at", admitted->request.expires_at);
    return fields;
}

static int record_spent(struct writer *writer, const struct request *request, struct replay_entry *entry,
                        struct json_object *fields)
{
    bool is_action = request->action.kind != ACTION_NONE && !action_is_job(request->action.kind);
    size_t size;
    const char *text =
        text_within(fields, is_action ? "receipt" : "scope", chain_fields_max_bytes(&writer->chain), &size);

    entry->state = is_action ? REPLAY_FINISHED : REPLAY_RUNNING;
    entry->place = chain_next_place(&writer->chain, size);
    struct request_span *held = &writer->spent.tally.held, before = *held;
    request_span_widen(held, request->issued_at, request->expires_at);
    if (spent_write(&writer->spent, entry) == 0 &&
        chain_append(&writer->chain, is_action ? "acted" : "released", text, size) == 0)
        return 0;
    *held = before;
    return -1;
}

int audit_spend(struct writer *writer, const struct request *request, struct replay_entry *entry,
                struct json_object *fields, struct error *error)
{
    errno = sealer_failure(writer->chain.sealer);
    if (errno == 0 && writer_catch_up(writer) == 0 && record_spent(writer, request, entry, fields) == 0)
        return writer_observe(writer, 0);
    writer_observe(writer, -1);
    spent_erase(&writer->spent, entry);
    return error_set(error, REASON_AUDIT_UNAVAILABLE,
                     "the run cannot be recorded in the audit log (%s), so it was not started; once the operator has "
                     "seen to the disk of the daemon's state folder, send the request again",
                     strerror(errno));
}

int audit_release(struct writer *writer, const struct admitted *admitted, const char *session,
                  struct replay_entry *entry, struct error *error)
{
    const struct request *request = &admitted->request;
    struct json_object *scope = get_field(request->json, "scope");
    auto_json struct json_object *fields = audit_describe_request(admitted);

    if (session)
        put_string(fields, "session", session);
    if (request->task.builtin)
        put_bool(fields, "builtin", true);
    put_field(fields, "scope", scope ? json_object_get(scope) : must(json_object_new_object()));
    if (!audit_put_argv(fields, &request->task, MIN(chain_fields_max_bytes(&writer->chain) / 2, ARGV_MAX_BYTES))) {
        put_integer(fields, "argv_count", (int64_t)request->task.arg_count);
        mark_cut(fields, "argv");
    }
    return audit_spend(writer, request, entry, fields, error);
}

static void set_outcome(struct replay_entry *entry, enum outcome outcome)
{
    entry->owner = NULL;
    entry->outcome = (uint8_t)outcome;
    entry->state = outcome == OUTCOME_LOST ? REPLAY_LOST : REPLAY_FINISHED;
}

int audit_finish(struct writer *writer, const struct admitted *admitted, struct replay_entry *entry,
                 enum outcome outcome, struct json_object *result, struct json_object *fields)
{
    size_t size;

    audit_name_run(fields, admitted);
    put_string(fields, "outcome", outcome_names[outcome]);
    put_field(fields, "exit_code", json_object_get(get_field(result, "exit_code")));
    put_field(fields, "receipt", json_object_get(get_field(result, "receipt")));
    const char *text = text_within(fields, "receipt", chain_fields_max_bytes(&writer->chain), &size);

    set_outcome(entry, outcome);
    if (writer_catch_up(writer) == 0 && chain_append(&writer->chain, "finished", text, size) == 0) {
        writer_settle(writer, entry);
        return 0;
    }
    writer_observe(writer, -1);
    entry->owed = true;
    spent_write(&writer->spent, entry);
    TAILQ_INSERT_TAIL(&writer->owed_ends, entry, link);
    return -1;
}

void audit_lose(struct writer *writer, struct replay_entry *entry)
{
    set_outcome(entry, OUTCOME_LOST);
    TAILQ_INSERT_TAIL(&writer->owed_ends, entry, link);
}

bool audit_read_end(struct json_object *record, struct replay_entry *entry)
{
    const char *name = get_string(record, "outcome");

    for (int outcome = 0; name && outcome < OUTCOME_COUNT; outcome++)
        if (strcmp(name, outcome_names[outcome]) == 0)
            set_outcome(entry, outcome);
    return name != NULL;
}

/* A run's last record is written before its slot, so the log's last record, and no other, may be news to a slot. */
static bool ended_in_last_record(struct writer *writer, struct replay_entry *entry)
{
    auto_json struct json_object *record = chain_read(&writer->chain, writer->chain.last_place, "run", entry->id);

    return audit_read_end(record, entry);
}

/* A power cut can keep a run's slot and lose the record that it points to. */
static bool is_past_the_end(const struct chain *chain, struct audit_place place)
{
    struct audit_place last = chain->last_place;

    return chain->last.seq > 0 &&
           (place.segment == last.segment ? place.offset > last.offset : place.segment == chain->last.seq + 1);
}

void audit_restore(void *context, struct replay_entry *entry)
{
    struct writer *writer = context;

    if (entry->state != REPLAY_RUNNING && is_past_the_end(&writer->chain, entry->place)) {
        entry->owed |= entry->state == REPLAY_FINISHED;
        TAILQ_INSERT_TAIL(&writer->owed_ends, entry, link);
    } else if (entry->state != REPLAY_RUNNING && !entry->owed) {
        replay_cache_settle(writer->replay_cache, entry);
    } else if (ended_in_last_record(writer, entry)) {
        writer_settle(writer, entry);
    } else {
        if (!entry->owed)
            set_outcome(entry, OUTCOME_LOST);
        TAILQ_INSERT_TAIL(&writer->owed_ends, entry, link);
    }
}

struct json_object *audit_find_receipt(struct writer *writer, const struct replay_entry *entry)
{
    auto_json struct json_object *record =
        entry->owner ? NULL : chain_read(&writer->chain, entry->place, "run", entry->id);

    return json_object_get(get_field(record, "receipt"));
}
