/* What a gateway or a host's agent reads: calls, presence, JetStream's answers, hosts' answers, and a copy's fields. */
#include "daemon/core/admission/copy.h"
#include "fleet/gateway/answer.h"
#include "fleet/gateway/merge.h"
#include "fleet/host/copy_check.h"
#include "fleet/wire/claim_record.h"
#include "fleet/wire/presence.h"
#include "proto/base/utf8.h"
#include "proto/messages/report.h"
#include "tests/fuzz/fuzz.h"

#define PAYLOAD                                                                                                        \
    "{\"version\":1,\"key\":\"0000000000000000000000000000000000000000000000000000000000000000\",\"audience\":\"f\","  \
    "\"nonce\":\"0123456789abcdef\",\"issued_at\":1,\"expires_at\":2,\"scope\":{\"image\":\"own\"},"                   \
    "\"task\":{\"argv\":[\"true\"]}}"

static void check_summary(const struct call *call)
{
    struct summary summary;
    struct error error;

    if (!accepted(summary_read(call, &summary, &error), &error))
        return;
    REQUIRE(summary.part_count == (strcmp(call->method, "pair") == 0 ? 2U : 1U));
    REQUIRE(utf8_is_printable(summary.program, strlen(summary.program)));
    /* An id becomes part of a subject. */
    for (size_t i = 0; i < summary.part_count; i++)
        REQUIRE(strspn(summary.parts[i].id, "0123456789abcdef") == RUN_ID_BYTES - 1 &&
                sha256_hex_is_valid(summary.parts[i].key));
}

static void try_call(struct text text)
{
    struct call call;
    struct error error;

    if (accepted(call_read(text, &call, &error) == 0 ? 0 : -1, &error) && method_is_signed(call.method))
        check_summary(&call);
    json_object_put(call.message);
}

/* Whatever the daemon takes, the agent must claim under the same id, and never pass on as a call for every host. */
static void try_payload(struct text text)
{
    static struct private_key key;
    struct request request;
    struct summary summary;
    struct error error;

    if (!*key.public.id)
        private_key_from_seed((const uint8_t[32]){ 1 }, &key);
    auto_json struct json_object *envelope = envelope_sign(PAYLOAD_TYPE_REQUEST, text.data, text.size, &key);
    const struct call call = { .params = envelope, .method = "run" };
    check_summary(&call);
    if (request_decode(text.data, text.size, &request, &error) == 0) {
        REQUIRE(summary_read(&call, &summary, &error) == 0);
        REQUIRE(summary.action == request.action.kind && summary.parts[0].expires_at == request.expires_at);
        REQUIRE(strcmp(summary.parts[0].audience, request.audience) == 0);
        REQUIRE(!request.session || strcmp(summary.session, request.session) == 0);
        REQUIRE(!request.scope.image || strcmp(summary.parts[0].image, request.scope.image) == 0);
    }
    request_clear(&request);
}

static void try_presence(struct text text)
{
    struct presence presence, again;
    struct error error;

    if (!accepted(presence_read(text, &presence, &error), &error))
        return;
    REQUIRE(utf8_is_printable(presence.audience, strlen(presence.audience)));
    if (presence.state == HOST_INCOMPATIBLE)
        return;
    auto_json struct json_object *written = presence_write(&presence);
    REQUIRE(presence_read(text_of(json_text(written, NULL)), &again, &error) == 0);
    REQUIRE(again.address == presence.address && memcmp(again.load, presence.load, sizeof again.load) == 0);
}

static void try_jetstream(struct text text)
{
    struct claim_record record;
    struct error error;
    uint64_t revision = 0;

    if (accepted(claim_record_read(text, &record, &error), &error))
        REQUIRE(!*record.host || (record.is_held && record.revision > 0 && sha256_hex_is_valid(record.host)));
    REQUIRE(claim_ack_read(text, &revision, &error) != 1 || revision > 0);
}

static void try_answer(struct text text)
{
    static const enum action_kind actions[] = { ACTION_LIST, ACTION_IMAGES, ACTION_REMOVE };
    auto_free struct survey *survey = must(calloc(1, sizeof *survey + 2 * sizeof *survey->replies));
    auto_json struct json_object *answer = answer_parse(text), *same = answer_parse(text);

    REQUIRE(answer_outcome(text) < OUTCOME_COUNT && answer_reason_number(answer) < REASON_COUNT);
    survey->count = 2;
    survey->replies[0].answer = answer;
    survey->replies[1].answer = same;
    for (size_t i = 0; i < COUNT(actions); i++) {
        auto_json struct json_object *listed = must(json_object_new_object());
        auto_json struct json_object *merged = merge_answers(survey, actions[i], listed);
        REQUIRE(!merged || !strchr(json_text(merged, NULL), '\n'));
    }
}

static void try_copy(struct text text)
{
    auto_json struct json_object *copy = NULL;
    struct bytes payload = { must(strdup(PAYLOAD)), strlen(PAYLOAD) };
    struct request request;
    struct error error;

    REQUIRE(request_decode(payload.data, payload.size, &request, &error) == 0);
    if (json_parse_object(text.data, text.size, &copy, &error) == 0) {
        if (accepted(copy_derive(copy, &payload, &request, &error), &error))
            REQUIRE(strcmp(request.action.name, "own") == 0 && request.expires_at == 2 &&
                    (request.action.kind == ACTION_IMPORT || request.action.kind == ACTION_EXPORT));
        /* No receipt that a fuzzer makes is for this key. */
        struct copy_check check = { copy };
        const struct signed_part part = { .key = "nobody" };
        REQUIRE(!accepted(copy_check_stdin(&check, &part, NULL, copy, &error), &error) || !get_field(copy, "eof"));
    }
    request_clear(&request);
    free(payload.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct text text = { (const char *)data, size };

    try_call(text);
    try_payload(text);
    try_presence(text);
    try_jetstream(text);
    try_answer(text);
    try_copy(text);
    return 0;
}
