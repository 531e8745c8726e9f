#include "fleet/host/intake.h"

#include "client/cli/base/fields.h"
#include "fleet/net/claim.h"
#include "fleet/net/lines.h"
#include "proto/wire/fleet.h"

/* A request for this host alone needs no claim, nor does a copy, which has an id of its own on each host. */
static int list_claims(struct intake *intake, const char *method, struct error *error)
{
    const struct summary *summary = &intake->summary;
    bool is_reversed = summary->part_count == 2 && strcmp(summary->parts[0].id, summary->parts[1].id) > 0;
    size_t count = 0;

    if (summary->is_copy && strcmp(method, "image") != 0)
        return error_invalid(error, FLEET_COPY_FIELD ": it goes to the method \"image\"");
    if (summary->is_copy || summary_is_for_all(summary))
        return 0;
    /* In order of id, so that two hosts cannot each get one half of a pair. */
    for (size_t i = 0; i < summary->part_count; i++) {
        const struct signed_part *part = &summary->parts[is_reversed ? 1 - i : i];
        if (strcmp(part->audience, intake->fleet) != 0 && strcmp(part->audience, intake->audience) == 0)
            continue;
        if (part->expires_at > time(NULL) + CLAIM_MAX_AHEAD_S)
            return error_invalid(error, "expires_at: a request to a fleet may expire %d s from now at most",
                                 CLAIM_MAX_AHEAD_S);
        intake->claimed[count++] = part;
    }
    intake->claim_count = count;
    return 0;
}

int intake_read(struct intake *intake, struct text line, struct error *error)
{
    struct call call;
    int code = call_read(line, &call, error);
    auto_json struct json_object *message = call.message;

    if (code != 0)
        return -1;
    if (strcmp(json_text(get_field(message, "id"), NULL), "0") != 0)
        return error_invalid(error, "id: a channel's call has the id 0");
    if (strcmp(call.method, "locate") == 0)
        return 0;
    if (!method_is_signed(call.method))
        return error_set(error, REASON_FORBIDDEN, "a host takes no \"%s\" through NATS", call.method);
    if (summary_read(&call, &intake->summary, error) < 0)
        return -1;
    intake->is_run = strcmp(call.method, "run") == 0 || strcmp(call.method, "pair") == 0;
    if (has_text(get_field(call.params, FLEET_COPY_FIELD), "action", "import"))
        intake->copy.copy = json_object_get(get_field(call.params, FLEET_COPY_FIELD));
    /* The daemon would say so too, but only after the whole archive. */
    if (intake->copy.copy && !intake->host_keys &&
        has_text(intake->copy.copy, "digest", intake->summary.parts[0].image))
        return error_set(error, REASON_FORBIDDEN, FLEET_DIGEST_NEEDS_KEYS);
    return list_claims(intake, call.method, error);
}

/* It is read here too, so that no unclaimed call can be slipped in behind a claimed one. */
int intake_add_side_call(struct intake *intake, struct text line, struct evbuffer *lines, struct error *error)
{
    struct call call;
    int code = call_read(line, &call, error);
    auto_json struct json_object *message = call.message;

    if (code != 0)
        return -1;
    if (!method_is_side_call(call.method) || get_integer(message, "id") <= 0)
        return error_set(error, REASON_FORBIDDEN, "only stdin, cancel and resize may follow a call");
    if (intake->copy.copy) {
        if (copy_check_stdin(&intake->copy, &intake->summary.parts[0], intake->host_keys, call.params, error) < 0)
            return -1;
        line.data = json_text(message, &line.size);
    }
    buffer_add_line(lines, line);
    return 0;
}

/* Some actions are refused after they have been put on record, and those keep their claim. */
bool intake_is_freed_by(const struct intake *intake, const char *reason)
{
    enum action_kind action = intake->summary.action;

    if (!*reason || strcmp(reason, reason_name(REASON_REPLAYED)) == 0)
        return false;
    if (intake->claim_count == 2 && strcmp(reason, reason_name(REASON_AUDIT_UNAVAILABLE)) == 0)
        return false; /* the log may have failed between the two, and have one as released */
    return action == ACTION_NONE || action == ACTION_OPEN || action_is_job(action) ||
           strcmp(reason, reason_name(REASON_UNKNOWN_SESSION)) == 0 ||
           strcmp(reason, reason_name(REASON_SESSION_ENDED)) == 0;
}
