#include "daemon/core/session/history.h"

#include "daemon/core/audit/sessions.h"
#include "daemon/core/command/receipt.h"
#include "daemon/core/sandbox/traffic.h"
#include "daemon/core/session/describe.h"
#include "daemon/core/session/saved.h"

#include <stdio.h>

#define PAGE_RECEIPTS 100
#define PAGE_BYTES MIB

static void put_place(const struct session *session, struct json_object *object)
{
    const struct session_chain *chain = &session->chain;

    put_string(object, "session", session->opening.id);
    put_integer(object, "sequence", (int64_t)chain->length);
    put_string(object, "previous", chain->length > 0 ? chain->digest : NULL);
}

static void add(struct session *session, struct json_object *receipt, const struct audit_place *place)
{
    struct bytes payload = { 0 };
    struct error error;

    if (field_bytes(receipt, "", "payload", SIZE_MAX, &payload, &error) <= 0)
        abort();
    sha256_hex(payload.data, payload.size, session->chain.digest);
    free(payload.data);
    session->chain.length++;
    if (place)
        session->chain.place = *place;
    if (!session_is_ending(session))
        saved_update(session);
}

void history_note_release(struct session *session)
{
    session->released++;
    session->unfinished++;
    saved_update(session);
}

void history_add_command(struct session *session, struct json_object *receipt, const struct audit_place *place)
{
    session->unfinished -= session->unfinished > 0;
    add(session, receipt, place);
}

static struct json_object *describe_event(const struct session *session, const char *event)
{
    const struct admitted *opening = &session->opening;
    struct json_object *predicate = must(json_object_new_object());
    char now[TIMESTAMP_BYTES];

    timestamp_now(now);
    put_string(predicate, "event", event);
    put_place(session, predicate);
    put_string(predicate, "key", opening->principal.key_id);
    put_string(predicate, "key_name", opening->principal.key_name);
    put_string(predicate, "audience", opening->request.audience);
    put_string(predicate, "time", now);
    return predicate;
}

static struct json_object *sign(const struct session *session, struct json_object *predicate)
{
    return receipt_sign_event(session->opening.digest, predicate, &session->set->admission->state->receipt_key);
}

struct json_object *history_open(struct session *session, struct error *error)
{
    const struct admitted *opening = &session->opening;
    struct json_object *scope = get_field(opening->request.json, "scope");
    auto_json struct json_object *predicate = describe_event(session, "opened");
    struct audit_place place;

    put_string(predicate, "name", opening->request.action.name);
    put_field(predicate, "scope", scope ? json_object_get(scope) : must(json_object_new_object()));
    describe_limits(predicate, session);
    put_field(predicate, "controls", sandbox_controls(session->sandbox));
    auto_json struct json_object *receipt = sign(session, predicate);
    if (audit_action(&session->set->audit->writer, opening, session->entry, opening->id, receipt, &place, error) < 0)
        return NULL;

    struct json_object *answer = session_describe(session);
    put_place(session, answer);
    put_field(answer, "controls", json_object_get(get_field(predicate, "controls")));
    sandbox_put_unmatched(session->sandbox, answer);
    put_field(answer, "receipt", json_object_get(receipt));
    add(session, receipt, &place);
    return answer;
}

void history_place_command(const struct session_member *member, struct json_object *result,
                           struct json_object *predicate)
{
    const struct request *request = &member->command->admitted.request;
    const struct session_member *other;

    put_place(member->session, result);
    put_bool(predicate, "argv_cut", !describe_argv(predicate, &request->task));
    put_bool(predicate, "builtin", request->task.builtin);
    put_bool(predicate, "terminal", request->task.terminal.rows > 0);
    put_bool(predicate, "detached", request->detach);
    struct json_object *alongside = put_array(predicate, "alongside");
    TAILQ_FOREACH(other, &member->session->members, link)
        if (other != member && state_is_released(other->command->state))
            append_string(alongside, other->command->admitted.id);
}

/* Returns the receipt. */
static struct json_object *add_event(struct session *session, struct json_object *predicate)
{
    struct json_object *receipt = sign(session, predicate);
    struct audit_place place;

    int status = audit_event(&session->set->audit->writer, &session->opening, get_string(predicate, "event"),
                             get_string(predicate, "reason"), session->chain.place, receipt, &place);
    add(session, receipt, status == 0 ? &place : NULL);
    return receipt;
}

void history_stop(struct session *session)
{
    auto_json struct json_object *predicate = describe_event(session, "stopped");

    put_string(predicate, "reason", session_reason_names[session->reason]);
    put_integer(predicate, "unfinished", session->unfinished);
    session->unfinished = 0;
    json_object_put(add_event(session, predicate));
}

static bool has_payload(struct json_object *receipt)
{
    struct bytes payload = { 0 };
    struct error ignored;
    int found = receipt ? field_bytes(receipt, "", "payload", SIZE_MAX, &payload, &ignored) : 0;

    free(payload.data);
    return found > 0;
}

/* The session's record is written straight after the log's, so only the log's last can be missing from it. */
void history_recover(struct session *session)
{
    const struct audit *audit = session->set->audit;
    auto_json struct json_object *record =
        chain_read(&audit->writer.chain, audit->last_inherited, "session", session->opening.id);
    struct json_object *receipt = get_field(record, "receipt");
    char place[AUDIT_PLACE_TEXT_BYTES];

    if (has_payload(receipt) &&
        strcmp(get_string(record, "earlier") ?: "", audit_place_text(session->chain.place, place)) == 0) {
        if (!get_field(record, "run"))
            session->unfinished = 0;
        history_add_command(session, receipt, &audit->last_inherited);
    }
    session->reason = END_LOST;
    if (session->unfinished > 0)
        history_stop(session);
}

void history_resume(struct session *session)
{
    auto_json struct json_object *predicate = describe_event(session, "resumed");

    put_field(predicate, "controls", sandbox_controls(session->sandbox));
    json_object_put(add_event(session, predicate));
}

struct json_object *history_close(struct session *session)
{
    struct json_object *answer = describe_event(session, "closed");

    put_string(answer, "reason", session_reason_names[session->reason]);
    put_integer(answer, "commands", (int64_t)session->released);
    describe_usage(answer, session);
    secrets_into_closing(session->sandbox, &session->opening.request.scope, answer);
    put_field(answer, "receipt", add_event(session, answer));
    return answer;
}

/* Each record says where the one before it is, so that a session's memory does not grow with its history. */
struct json_object *history_read(const struct session *session, const char *before, struct error *error)
{
    struct audit_place place = session->chain.place;
    char text[AUDIT_PLACE_TEXT_BYTES];
    bool complete = true;

    if (before && !audit_place_parse(before, &place)) {
        error_invalid(error, "before: must be the `next` of an earlier answer");
        return NULL;
    }
    struct json_object *answer = must(json_object_new_object());
    put_string(answer, "session", session->opening.id);
    struct json_object *receipts = put_array(answer, "receipts");
    for (size_t count = 0, bytes = 0; place.segment > 0 && count < PAGE_RECEIPTS && bytes < PAGE_BYTES; count++) {
        auto_json struct json_object *receipt =
            audit_read_session_receipt(&session->set->audit->writer, session->opening.id, &place, &complete);
        if (receipt)
            json_object_array_add(receipts, json_object_get(receipt));
        bytes += receipt ? (size_t)json_object_get_string_len(get_field(receipt, "payload")) : 0;
    }
    if (place.segment > 0)
        put_string(answer, "next", audit_place_text(place, text));
    put_bool(answer, "complete", complete);
    return answer;
}
