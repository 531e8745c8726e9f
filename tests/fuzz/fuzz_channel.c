/*
 * The messages between daemon and sandbox. They are large structs of exact sizes, so the input describes them:
 *   message = kind, slack, edit count, edits    (a slack of 128 or more moves the size off the right one)
 *   edit    = anchor, offset, repeats, length, bytes
 */
#include "tests/fuzz/fuzz.h"

#include "daemon/core/command/collected.h"
#include "proto/base/utf8.h"
#include "proto/messages/plan.h"

#include <sanitizer/asan_interface.h>

#define COLLECT_BYTES 200
#define COLLECT_FILES 3
#define ENDS(field) (strnlen(field, sizeof(field)) < sizeof(field))

static union {
    uint32_t type;
    union report report;
    struct plan plan;
    struct release release;
    uint8_t bytes[sizeof(struct plan)];
} message;

struct input {
    const uint8_t *at, *end;
};

static uint8_t take(struct input *input)
{
    return input->at < input->end ? *input->at++ : 0;
}

static void edit(struct input *input)
{
    static const size_t anchors[] = {
        0,
        256,
        512,
        1024,
        offsetof(struct plan, guarded),
        offsetof(struct plan, spec),
        offsetof(struct plan, spec.folder_count),
        offsetof(struct plan, spec.folders[0].below),
        offsetof(struct plan, spec.folders[0].target),
        offsetof(struct plan, spec.folders[1]),
    };
    uint8_t *place = message.bytes + anchors[take(input) % COUNT(anchors)];
    place += take(input);
    size_t repeats = take(input), length = take(input) % 16;

    for (size_t i = 0; i < length; i++)
        place[i] = take(input);
    for (size_t i = length; i < length * (1 + repeats); i++)
        place[i] = place[i - length];
}

static size_t right_size(void)
{
    switch (message.type) {
    case MESSAGE_PLAN:
        return plan_size(&message.plan);
    case MESSAGE_RELEASE:
        return release_size(&message.release);
    case MESSAGE_FAILED:
        return sizeof(struct failure);
    case MESSAGE_READY:
        return ready_size(&message.report.ready);
    case MESSAGE_VERDICT:
        return sizeof(struct verdict);
    case MESSAGE_ENTRY:
        return sizeof(struct path_entry);
    case MESSAGE_DONE:
        return sizeof(struct done);
    default:
        return sizeof message.type;
    }
}

/* What lies beyond the message's size is poisoned, so reading it is a finding. */
static size_t receive(struct input *input)
{
    ASAN_UNPOISON_MEMORY_REGION(&message, sizeof message);
    memset(&message, 0, sizeof message);
    message.type = MESSAGE_PLAN + take(input) % 16;
    size_t slack = take(input);
    for (size_t edits = take(input) % 16; edits > 0; edits--)
        edit(input);
    size_t size = MIN(slack < 128 ? right_size() : right_size() + slack - 144, sizeof message);
    ASAN_POISON_MEMORY_REGION(message.bytes + size, sizeof message - size);
    return size;
}

static void check_plan(const struct plan *plan)
{
    REQUIRE(plan->host_id != UINT32_MAX);
    REQUIRE(plan->guarded.private_count <= plan->guarded.count && plan->guarded.count <= COUNT(plan->guarded.inodes));
    REQUIRE(plan->spec.connect.count <= SCOPE_MAX_PORTS && plan->spec.bind.count <= SCOPE_MAX_PORTS);
    for (uint32_t i = 0; i < plan->cgroup.tree_count; i++)
        REQUIRE(ENDS(plan->cgroup.trees[i].name) && ENDS(plan->cgroup.trees[i].path));
    for (uint32_t i = 0; i < plan->spec.folder_count; i++) {
        const struct folder *folder = &plan->spec.folders[i];
        REQUIRE(ENDS(folder->granted) && ENDS(folder->below) && ENDS(folder->target) && folder->target[0] == '/');
    }
}

/* Uses a report as the daemon does: its enums index tables and its strings go into JSON. */
static void check_report(const union report *report)
{
    if (report->type == MESSAGE_FAILED)
        REQUIRE(control_names[report->failure.control] && ENDS(report->failure.step) && ENDS(report->failure.remedy));
    for (uint32_t i = 0; report->type == MESSAGE_READY && i < report->ready.count; i++) {
        const struct note *note = &report->ready.notes[i];
        REQUIRE(control_names[note->control] && ENDS(note->key) && utf8_is_printable(note->key, strlen(note->key)));
        REQUIRE(note->kind != NOTE_TEXT || (ENDS(note->text) && utf8_is_printable(note->text, strlen(note->text))));
    }
    if (report->type != MESSAGE_VERDICT)
        return;
    REQUIRE(outcome_names[report->verdict.outcome] && exec_step_names[report->verdict.exec_step]);
    REQUIRE(report->verdict.killer < COUNT(killer_names));
    for (uint32_t i = 0; i < report->verdict.denial_count; i++)
        REQUIRE(report->verdict.denials[i].hint < COUNT(hint_names));
}

/* Whatever a supervisor sends, the result is within the limits and names nothing outside a folder. */
static void check_result(struct collected *collected)
{
    auto_json struct json_object *built = must(json_object_new_object());
    auto_json struct json_object *result = NULL;
    struct error ignored;
    size_t total = 0;

    collected_into_result(collected, true, true, built);
    struct evbuffer *text = encoded_splice(built);
    REQUIRE(json_parse_object(evbuffer_pullup(text, -1), evbuffer_get_length(text), &result, &ignored) == 0);
    evbuffer_free(text);
    require_round_trip(result);
    REQUIRE(get_length(get_field(result, "files")) <= COLLECT_FILES);
    REQUIRE(get_length(get_field(result, "omitted")) <= ENTRY_MAX_OMITTED + 1);
    json_object_object_foreach(get_field(result, "files"), name, file) {
        struct bytes content = { 0 };
        struct error error;
        REQUIRE(is_plain_relative_path(name) && field_bytes(file, "", "data", SIZE_MAX, &content, &error) == 1);
        total += content.size;
        free(content.data);
    }
    REQUIRE(total <= COLLECT_BYTES);
    for (int kind = ENTRY_ADDED; kind <= ENTRY_DELETED; kind++)
        for (size_t i = 0; i < get_length(collected->changes[kind]); i++)
            REQUIRE(
                is_plain_relative_path(json_object_get_string(json_object_array_get_idx(collected->changes[kind], i))));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct limits limits = { { [LIMIT_COLLECT_BYTES] = COLLECT_BYTES, [LIMIT_COLLECT_FILES] = COLLECT_FILES } };
    struct input input = { data, data + size };
    struct collected collected = { 0 };
    bool collecting = true;

    while (collecting && input.at < input.end) {
        size_t bytes = receive(&input);
        if (plan_is_valid(&message.plan, bytes))
            check_plan(&message.plan);
        if (release_is_valid(&message.release, bytes))
            for (uint32_t i = 0; i < message.release.pattern_count; i++)
                REQUIRE(ENDS(message.release.patterns[i]));
        collecting = bytes <= sizeof message.report && report_is_valid(&message.report, bytes);
        if (collecting) {
            check_report(&message.report);
            collecting =
                collected_take(&collected, &limits, &message.report, bytes) == 0 && message.type != MESSAGE_DONE;
        }
    }
    check_result(&collected);
    collected_clear(&collected);
    return 0;
}
